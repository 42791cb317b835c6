//! slurmd's part: one thread samples on a timer, another delivers, so that neither waits for the other.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::courier::{Courier, News};
use super::doorbell::{self, Doorbell};
use super::inquiry::Inquiries;
use super::pulse::{Pacer, Tray};
use super::tuning::{self, Sweeper};
use super::{Complaint, Folder, Node, NodeError, Site, Turn, name, witness};
use crate::config::slurm_conf::{self, SlurmConf};
use crate::config::{Config, Watch};
use crate::domain::energy::Microjoules;
use crate::domain::ledger::Ledger;
use crate::domain::time::{Clock, Timestamp};
use crate::sensor::Supervisor;

const SETTINGS_CHECK: Duration = Duration::from_secs(5);
/// Long enough to smooth a counter that ticks in whole joules.
const WATTS_WINDOW: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// In case that a ring was lost. Longer than the time between pulses, which wake the courier anyway.
const IDLE_CHECK: Duration = Duration::from_secs(20);
/// News of a dropped message makes a balance, which would push the next one out of a full spool, and so on without end.
const NEWS_WHILE_AWAY: Duration = Duration::from_secs(1800);

/// The whole node's figures, for `scontrol show node`.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeEnergy {
    pub at: Timestamp,
    /// Since this slurmd started.
    pub total: Microjoules,
    pub watts: f64,
    pub mean_watts: f64,
}

/// What our threads and slurmd's own share.
pub struct Agent {
    folder: Folder,
    site: Mutex<Site>,
    latest: Mutex<Option<NodeEnergy>>,
    pacer: Mutex<Pacer>,
    tray: Tray,
    stopped: AtomicBool,
}

pub struct Sampler {
    agent: Arc<Agent>,
    settings: Settings,
    next_check: Instant,
    open: Option<(Node, Option<Supervisor>)>,
    from_courier: Receiver<News>,
    /// The meter's total at this slurmd's first sample, and at the recent ones.
    first: Option<(Clock, Microjoules)>,
    recent: VecDeque<(Clock, Microjoules)>,
    sweeper: Sweeper,
    complaint: Complaint,
}

pub struct Deliverer {
    agent: Arc<Agent>,
    courier: Courier,
    doorbell: Doorbell,
    to_sampler: Sender<News>,
    news: News,
    last_told: Instant,
    retry: Duration,
}

struct Settings {
    slurm: SlurmConf,
    slurm_watch: Watch,
    config: Config,
    config_watch: Watch,
}

impl Agent {
    /// Leaves the node's settings for its steps, and gives the work of each thread.
    pub fn prepare() -> Result<(Arc<Self>, Sampler, Deliverer), NodeError> {
        let (mut slurm_watch, mut config_watch) = (Watch::new(slurm_conf::path()), Watch::new(Config::path()));
        slurm_watch.changed();
        let slurm = SlurmConf::load(&slurm_conf::path())?;
        let deduced = name::deduced(&slurm);
        let node = deduced.clone().unwrap_or_else(super::host::short_host_name);
        let folder = Folder::new(slurm.spool_dir(), &node);
        let mut complaint = Complaint::default();
        let created = folder.create();
        let config = config_watch.reload(&folder.last_good_config()).unwrap_or_default();
        // A dynamic node may get another name at each start.
        let _ = std::fs::remove_file(folder.name());
        let mut site = Site::resolve(&node, &slurm, &config);
        (site.is_name_guessed, site.pid_namespace) = (deduced.is_none(), witness::pid_namespace());
        if let Err(error) = created.and_then(|()| site.save(&folder)).and_then(|()| tuning::leave_environment(&folder))
        {
            complaint.raise(&error);
        }
        if site.stacked {
            log::error!(
                "AcctGatherEnergyType lists another plugin beside ours. Slurm would add the two, so ours reports 0: \
                 records still have each job's share, but ConsumedEnergy does not. List only one"
            );
        }

        let (to_sampler, from_courier) = mpsc::channel();
        let (courier, doorbell) = (Courier::new(folder.clone()), Doorbell::open(&folder));
        let agent = Arc::new(Self {
            folder,
            site: site.into(),
            latest: Mutex::default(),
            pacer: Mutex::default(),
            tray: Tray::default(),
            stopped: AtomicBool::default(),
        });
        let sampler = Sampler {
            agent: Arc::clone(&agent),
            settings: Settings { slurm, slurm_watch, config, config_watch },
            next_check: Instant::now() + SETTINGS_CHECK,
            open: None,
            from_courier,
            first: None,
            recent: VecDeque::new(),
            sweeper: Sweeper::default(),
            complaint,
        };
        let deliverer = Deliverer {
            agent: Arc::clone(&agent),
            courier,
            doorbell,
            to_sampler,
            news: News::default(),
            last_told: Instant::now(),
            retry: FIRST_RETRY,
        };
        Ok((agent, sampler, deliverer))
    }

    /// None before the second sample, and for a model that the site keeps from Slurm.
    pub fn latest(&self) -> Option<NodeEnergy> {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        Inquiries::wake(&self.folder);
    }

    /// Gives the work of a third thread, which answers the jobs' own questions.
    pub(crate) fn inquiries(self: Arc<Self>) -> Result<impl FnMut() -> bool, NodeError> {
        let inquiries = Inquiries::open(&self.folder).map_err(NodeError::at(self.folder.inquiries()))?;
        Ok(move || {
            inquiries.answer(|job| {
                let mut node = Node::open(self.folder.clone(), self.site()).ok()?;
                let progress = node.sample(Some(job), |ledger| self.pacer().gauge.progress(job, ledger));
                Some((node.site.node, progress.ok()??))
            });
            !self.is_stopped()
        })
    }

    /// Sends the books as they stand, since a node that is powered down may lose its spool.
    pub(crate) fn sign_off(&self) -> Result<(), NodeError> {
        let mut node = Node::open(self.folder.clone(), self.site())?;
        node.transact(None, Turn::Last, |_| ())?;
        node.deliver(usize::MAX)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    fn pacer(&self) -> MutexGuard<'_, Pacer> {
        self.pacer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn site(&self) -> Site {
        self.site.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Sampler {
    /// Takes one sample and sleeps until the next is due.
    pub fn turn(&mut self) {
        match self.follow_settings().and_then(|()| self.sample()) {
            Ok(()) => self.complaint.clear("the ledger works again"),
            Err(error) => {
                self.complaint.raise(&error);
                self.publish(None);
            }
        }
        let seconds = self.open.as_ref().map_or(1.0, |(node, _)| node.site.settings.attribution.sample_seconds);
        sleep(Duration::from_secs_f64(seconds));
    }

    fn follow_settings(&mut self) -> Result<(), NodeError> {
        // A guessed name may have the wrong cores, and a job's prolog tells the true one just before they matter.
        let is_name_guessed = self.open.as_ref().is_some_and(|(node, _)| node.site.is_name_guessed);
        if Instant::now() < self.next_check && !is_name_guessed {
            return Ok(());
        }
        self.next_check = Instant::now() + SETTINGS_CHECK;
        let (agent, settings) = (&self.agent, &mut self.settings);
        let is_intact = agent.folder.site().exists();
        let config = settings.config_watch.reload(&agent.folder.last_good_config());
        let slurm = settings.slurm_watch.changed().then(|| SlurmConf::load(&slurm_conf::path()).ok()).flatten();
        let old = agent.site();
        let learned = name::learned(&agent.folder).filter(|name| old.is_name_guessed || *name != old.node);
        if is_intact && config.is_none() && slurm.is_none() && learned.is_none() {
            return Ok(());
        }
        settings.config = config.unwrap_or_else(|| std::mem::take(&mut settings.config));
        settings.slurm = slurm.unwrap_or_else(|| std::mem::take(&mut settings.slurm));
        // Which energy plugins are loaded changes only when slurmd restarts.
        let mut new = Site::resolve(learned.as_ref().unwrap_or(&old.node), &settings.slurm, &settings.config)
            .with_plugins_of(&old);
        new.is_name_guessed = old.is_name_guessed && learned.is_none();
        if new != old {
            log::info!("the node's settings have changed");
            self.open = None;
            agent.site.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&new);
        }
        agent.folder.create()?;
        new.save(&agent.folder)
    }

    fn sample(&mut self) -> Result<(), NodeError> {
        let (node, supervisor) = match &mut self.open {
            Some(open) => open,
            closed => {
                let node = Node::open(self.agent.folder.clone(), self.agent.site())?.keeping_files_open();
                let supervisor =
                    node.site.measures.then(|| Supervisor::new(&node.site.settings.sensors, &node.folder.sensors()));
                closed.insert((node, supervisor))
            }
        };
        let shows_model = node.site.settings.model.consumed_energy;
        let is_stacked = node.site.stacked;
        let speaker = (node.site.measures && !node.site.is_name_guessed).then(|| node.site.node.clone());
        let (mut is_idle, mut has_pulse) = (false, false);
        let reading = node.tick(|ledger: &mut Ledger| {
            is_idle = ledger.jobs().next().is_none();
            self.sweeper.look(ledger, &self.agent.folder, || self.agent.site());
            self.from_courier.try_iter().for_each(|news| news.enter_into(ledger));
            has_pulse = speaker.is_some_and(|name| self.agent.pacer().note(&name, ledger, &self.agent.tray));
            (!is_stacked && (shows_model || !ledger.is_modelled()))
                .then(|| (ledger.now(), ledger.total_for_slurm(shows_model)))
        });
        node.stuck_settings.clone_from(&self.sweeper.faults);
        if has_pulse {
            doorbell::ring(&node.folder);
        }
        supervisor.iter_mut().for_each(|supervisor| supervisor.tend_node(is_idle));
        self.publish(reading?);
        Ok(())
    }

    fn publish(&mut self, reading: Option<(Clock, Microjoules)>) {
        if reading.is_some() && reading == self.recent.back().copied() {
            return;
        }
        let figures = reading.and_then(|(now, total)| {
            // A total that fell by more than a correction could is a new ledger's.
            if self.first.is_none_or(|(_, first)| total < first) {
                (self.first, self.recent) = (Some((now, total)), VecDeque::new());
            }
            while self.recent.len() > 1
                && self.recent.front().is_some_and(|(then, _)| then.uptime + WATTS_WINDOW < now.uptime)
            {
                self.recent.pop_front();
            }
            let window_start = self.recent.front().copied();
            self.recent.push_back((now, total));
            let watts_since = |(then, before): (Clock, Microjoules)| {
                (total - before).joules().max(0.0) / now.uptime.saturating_sub(then.uptime).as_secs_f64()
            };
            let first = self.first?;
            Some(NodeEnergy {
                at: now.wall,
                total: total - first.1,
                watts: watts_since(window_start?),
                mean_watts: watts_since(first),
            })
        });
        *self.agent.latest.lock().unwrap_or_else(PoisonError::into_inner) = figures;
    }
}

impl Deliverer {
    /// Delivers what is waiting, then sleeps until there is more or a retry is due.
    pub fn turn(&mut self) {
        let site = self.agent.site();
        let max_waiting = site.settings.spool.max_messages.get() as usize;
        let client = site.client();
        self.agent.tray.send(&client);
        let delivered = self.courier.round(&client, max_waiting, usize::MAX, &mut self.news);
        if delivered || self.last_told.elapsed() >= NEWS_WHILE_AWAY {
            let _ = self.to_sampler.send(std::mem::take(&mut self.news));
            self.last_told = Instant::now();
        }
        if delivered {
            self.retry = FIRST_RETRY;
            self.doorbell.wait(IDLE_CHECK);
        } else {
            sleep(self.retry);
            self.retry = (self.retry * 2).min(LAST_RETRY);
        }
    }
}
