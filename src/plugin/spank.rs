//! The SPANK role: `--ra`, `--cf` and `SRATIO_TAGS` in the clients, and a job's edges on its nodes.

use super::{guard, script, slurmd, stepd};
use crate::domain::tags::{self, Channels, Key};
use crate::node::NodeError;
use crate::slurm::client;
use crate::slurm::spank::{Context, OptionCallback, Spank, option_variable};

#[inline(always)]
pub fn init(spank: &Spank, check_ra: OptionCallback, check_cf: OptionCallback) {
    match spank.context() {
        Context::Slurmd => return slurmd::spank_loaded(),
        Context::Other => return,
        Context::Client => spank.disinherit(&[option_variable(Key::Ra), option_variable(Key::Cf), Channels::VARIABLE]),
        Context::Step => report(stepd::begin(spank)),
    }
    spank.add_option(c"ra", c"ACCURACY", c"The accuracy that the job requires, such as 0.98 or 98%", check_ra);
    spank.add_option(c"cf", c"FACTOR", c"The job's complexity factor: a number, or a class such as n or n2", check_cf);
}

/// Tells the user why, if not.
pub fn accepts(key: Key, value: &str) -> bool {
    guard::start_logging();
    let checked = Channels::options(|asked| (asked == key).then(|| value.to_owned()));
    checked.inspect_err(|bad| log::error!("--{key}={} {}", bad.value, bad.problem)).is_ok()
}

/// Only sbatch sends its environment to the controller, and not even that under `--export=NONE`.
#[inline(always)]
pub fn options_read(spank: &Spank) {
    if spank.context() == Context::Client
        && client::has_variable(Channels::VARIABLE)
        && let Some(tags) = script::variable(Channels::VARIABLE)
    {
        spank.send_with_job(Channels::VARIABLE, tags::for_prolog(&tags));
    }
}

pub fn prolog(spank: &Spank) {
    let Some((job, uid)) = spank.job() else { return };
    report(stepd::open_node().and_then(|node| script::prolog(node, job, uid)));
}

pub fn epilog(spank: &Spank) {
    let Some((job, uid)) = spank.job() else { return };
    report(stepd::open_node().and_then(|node| script::epilog(node, job, uid)));
}

#[inline(always)]
pub fn exit(spank: &Spank) {
    if spank.context() == Context::Step {
        report(stepd::end());
    }
}

fn report(outcome: Result<(), NodeError>) {
    if let Err(error) = outcome {
        log::error!("{error}");
    }
}
