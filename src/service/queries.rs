//! Answers queries and /metrics, so that no user's questions crowd out another's.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use serde_json::Value;

use super::Threads;
use super::listener::Caller;
use super::shared::{Shared, lock};
use super::worker::contained;
use crate::query::status::{Health, Status};
use crate::query::{self, Context, Query, Request};
use crate::store::Store;

const WORKERS: usize = 4;
const RUNNING_PER_USER: usize = 2;
const WAITING_PER_USER: usize = 64;

pub enum Question {
    Query { uid: u32, request: Request },
    Metrics,
}

impl Question {
    fn asker(&self) -> Option<u32> {
        match self {
            Self::Query { uid, .. } => Some(*uid),
            Self::Metrics => None,
        }
    }
}

#[derive(Default)]
pub struct QueryQueue {
    line: Mutex<Line>,
    changed: Condvar,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<(Question, Caller)>,
    running: Vec<Option<u32>>,
}

impl QueryQueue {
    pub fn start(shared: &Arc<Shared>, threads: &mut Threads) -> anyhow::Result<Arc<Self>> {
        let queries = Arc::new(Self::default());
        for _ in 0..WORKERS {
            let (queries, store) = (queries.clone(), shared.reader()?);
            threads.spawn("queries", shared, move |shared| {
                loop {
                    let (question, caller) = queries.next();
                    let asker = question.asker();
                    answer(question, caller, &store, shared);
                    queries.done(asker);
                }
            })?;
        }
        Ok(queries)
    }

    pub fn submit(&self, question: Question, caller: Caller) {
        let mut line = lock(&self.line);
        if line.waiting.iter().filter(|(other, _)| other.asker() == question.asker()).count() >= WAITING_PER_USER {
            return caller.fail(&format!("you have {WAITING_PER_USER} requests waiting already: ask for less at once"));
        }
        line.waiting.push_back((question, caller));
        self.changed.notify_one();
    }

    fn next(&self) -> (Question, Caller) {
        let mut line = lock(&self.line);
        loop {
            let has_room = |asker| line.running.iter().filter(|&&other| other == asker).count() < RUNNING_PER_USER;
            let first = line.waiting.iter().position(|(question, _)| has_room(question.asker()));
            if let Some(next) = first.and_then(|index| line.waiting.remove(index)) {
                line.running.push(next.0.asker());
                return next;
            }
            line = self.changed.wait(line).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn done(&self, asker: Option<u32>) {
        let mut line = lock(&self.line);
        if let Some(index) = line.running.iter().position(|&other| other == asker) {
            line.running.swap_remove(index);
        }
        self.changed.notify_one();
    }
}

fn answer(question: Question, caller: Caller, store: &Store, shared: &Shared) {
    let settings = shared.settings();
    let viewer = shared.directory.viewer(question.asker(), &settings);
    let context = Context { store, config: &settings.config, viewer: &viewer };
    let health = || anyhow::Ok(Health { service: Some(shared.health()), ..store.read(|| Status {}.run(&context))? });
    match question {
        Question::Query { request, .. } => {
            let answer = contained(|| -> anyhow::Result<Value> {
                if request.name == Status::NAME {
                    Ok(serde_json::to_value(health()?)?)
                } else {
                    query::answer(request, &context)
                }
            });
            match answer {
                Ok(answer) => caller.answer(&answer, shared),
                Err(error) => caller.fail(&format!("{error:#}")),
            }
        }
        Question::Metrics => match contained(|| query::metrics::page(&context, &health()?)) {
            Ok(text) => caller.send_page(&text),
            Err(error) => caller.fail(&format!("{error:#}")),
        },
    }
}
