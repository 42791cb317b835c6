//! The words that the command line has for the domain's choices, each with its help.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::domain::advice::Objective;
use crate::domain::energy::Policy;
use crate::domain::factors::Kind;
use crate::domain::report::{By, Spread};
use crate::store::Order;

macro_rules! choices {
    ($choice:ty { $($variant:ident = $word:literal $(: $help:literal)?,)+ }) => {
        impl ValueEnum for $choice {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($word)$(.help($help))?,)+
                })
            }
        }
    };
}

choices!(By {
    Account = "account",
    User = "user",
    App = "app",
    Partition = "partition",
    Month = "month",
    Day = "day",
    Array = "array": "One total for each job array",
    Rule = "rule": "A Snakemake rule or a Nextflow process",
    Workflow = "workflow": "One run of Snakemake",
    Project = "project": "The project tag",
    Year = "year",
    Quarter = "quarter",
    Node = "node",
});

choices!(Order {
    End = "end": "The latest first",
    Energy = "energy": "The most energy first",
    Waste = "waste": "The most waste first",
});

choices!(Spread {
    Energy = "energy": "The energy of its jobs",
    CoreHours = "core-hours": "The cores that its jobs reserved, times their run time",
    Equal = "equal": "The same for each row",
});

choices!(Kind {
    Carbon = "carbon": "Grams of CO2e per kWh",
    Price = "price": "Money per kWh",
    Pue = "pue": "The facility's energy divided by that of its computers",
    Embodied = "embodied": "The kgCO2e of making one node; needs --years",
    Facility = "facility": "The kWh on the facility's meter; needs --from and --until",
});

choices!(Policy {
    Activity = "activity": "Idle power by reserved cores, the rest by CPU time, each GPU to the jobs that reserved it",
    Reserved = "reserved": "By reserved cores",
    Time = "time": "Equal parts among the jobs present",
});

choices!(Objective {
    Cr = "cr": "The highest Characteristic Ratio, which rewards both speed and low energy",
    Energy = "energy": "The fewest joules",
    Time = "time": "The shortest run",
    Carbon = "carbon": "The least CO2e, by each partition's PUE and carbon factor",
});
