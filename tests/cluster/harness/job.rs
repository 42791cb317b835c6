use super::{Cluster, wait_for, wait_until};

/// A job, an array task, a heterogeneous component or a step.
pub struct Job<'a> {
    pub(super) cluster: &'a Cluster,
    /// As sacct's JobID column shows it.
    pub id: String,
    /// What sbatch wrote to standard error.
    pub message: String,
}

impl<'a> Job<'a> {
    pub(super) fn new(cluster: &'a Cluster, id: String, message: String) -> Self {
        Self { cluster, id, message }
    }

    pub fn task(&self, index: u32) -> Job<'a> {
        self.cluster.job(&format!("{}_{index}", self.id))
    }

    pub fn component(&self, offset: u32) -> Job<'a> {
        self.cluster.job(&format!("{}+{offset}", self.id))
    }

    /// `batch`, `extern` or a number.
    pub fn step(&self, name: &str) -> Job<'a> {
        self.cluster.job(&format!("{}.{name}", self.id))
    }

    /// Waits until the script has reached `hold`.
    #[track_caller]
    pub fn wait_held(&self) {
        self.cluster.wait_held(&self.id);
    }

    /// Lets the script pass `hold`; for an array, all of its tasks.
    pub fn release(&self) {
        self.cluster.release(&self.id);
    }

    #[track_caller]
    pub fn cancel(&self) {
        self.cluster.run("root", &format!("scancel {}", self.id)).ok();
    }

    /// One sacct field of this row as it is now; empty while there is no row.
    pub fn field(&self, name: &str) -> String {
        let job = self.id.split('.').next().unwrap_or_default();
        let line = format!("sacct --noheader --parsable2 --jobs {job} --format JobID,{name}");
        let rows = self.cluster.run("root", &line).stdout;
        let start = format!("{}|", self.id);
        let value = rows.lines().rev().find_map(|row| row.strip_prefix(&start));
        value.unwrap_or_default().to_owned()
    }

    /// Waits until sacct's State starts with `state`.
    #[track_caller]
    pub fn wait_state(&self, state: &str) {
        wait_until(&format!("job {} to be {state}", self.id), || self.field("State").starts_with(state));
    }

    /// Waits until the job has left its nodes and sacct has its end, and gives its State.
    #[track_caller]
    pub fn wait_ended(&self) -> String {
        let queue = format!("squeue --noheader --jobs {}", self.id);
        wait_for(&format!("job {} to end", self.id), || {
            let ended = self.field("End").starts_with(|first: char| first.is_ascii_digit())
                && self.cluster.run("root", &queue).stdout.is_empty();
            ended.then(|| self.field("State"))
        })
    }

    /// Waits for the end and for `ConsumedEnergyRaw`, which may reach sacct later.
    #[track_caller]
    pub fn consumed_joules(&self) -> f64 {
        self.wait_ended();
        wait_for(&format!("the energy of job {}", self.id), || {
            self.field("ConsumedEnergyRaw").parse().ok().filter(|&joules| joules > 0.0)
        })
    }

    /// Waits for the record in `SystemComment`.
    #[track_caller]
    pub fn record(&self) -> Record {
        self.record_where(|_| true)
    }

    /// Waits for a record that satisfies `wanted`, where a later one replaces the first.
    #[track_caller]
    pub fn record_where(&self, wanted: impl Fn(&Record) -> bool) -> Record {
        let mut last = String::new();
        wait_for(&format!("the record of job {}", self.id), || {
            let field = self.field("SystemComment");
            if field != last {
                println!("job {}: {field}", self.id);
                last = field;
            }
            Record::parse(&last).filter(&wanted)
        })
    }

    /// What the script has written so far.
    pub fn output(&self) -> String {
        self.cluster.read(&format!("work/slurm-{}.out", self.id))
    }
}

/// The `key=value` words of a record, read the way a site's own script would.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// The whole field, with any text that other tools put there.
    pub line: String,
}

impl Record {
    pub fn parse(field: &str) -> Option<Self> {
        let record = Self { line: field.to_owned() };
        record.get("cr").is_some().then_some(record)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    #[track_caller]
    pub fn text(&self, key: &str) -> &str {
        self.get(key).unwrap_or_else(|| panic!("no {key} in {}", self.line))
    }

    #[track_caller]
    pub fn number(&self, key: &str) -> f64 {
        self.text(key).parse().unwrap_or_else(|_| panic!("{key} is no number in {}", self.line))
    }
}
