//! Follows a BMC's links, within a time limit and past resources that fail.

use std::cell::RefCell;
use std::time::Instant;

use serde_json::Value;

use super::{DISCOVERY, Service};
use crate::sensor::source::Failure;

const MAX_MEMBERS: usize = 1024;

pub(super) struct Search<'a> {
    pub service: &'a dyn Service,
    started: Instant,
    /// The path and the cause of each resource that was passed over.
    unread: RefCell<Vec<(String, String)>>,
}

impl<'a> Search<'a> {
    pub fn of(service: &'a dyn Service) -> Self {
        Self { service, started: Instant::now(), unread: RefCell::default() }
    }

    /// Null for a link that leads nowhere, and for a resource that fails.
    pub fn get(&self, path: &str) -> Result<Value, Failure> {
        if self.started.elapsed() > DISCOVERY {
            return Err("the BMC is too slow to search; set [sensors.redfish] chassis".to_owned().into());
        }
        match self.service.get(path) {
            Err(Failure { cause, pause }) if pause.is_zero() => {
                self.unread.borrow_mut().push((path.into(), cause));
                Ok(Value::Null)
            }
            answer => Ok(answer?.unwrap_or_default()),
        }
    }

    /// Why the search is incomplete, if it is.
    pub fn first_failure(&self) -> Option<String> {
        self.unread.borrow().first().map(|(_, cause)| cause.clone())
    }

    pub fn into_unread(self) -> Vec<String> {
        self.unread.into_inner().into_iter().map(|(path, _)| path).collect()
    }

    pub fn follow<'v>(&self, reference: &'v Value) -> Result<(&'v str, Value), Failure> {
        link(reference).map_or(Ok(("", Value::Null)), |path| Ok((path, self.get(path)?)))
    }

    pub fn members(&self, collection: &str) -> Result<Vec<String>, Failure> {
        let mut members = Vec::new();
        let mut next = Some(collection.to_owned());
        while let Some(path) = next.filter(|_| members.len() < MAX_MEMBERS) {
            let page = self.get(&path)?;
            let known = members.len();
            members.extend(page["Members"].as_array().into_iter().flatten().filter_map(link).map(str::to_owned));
            next = page["Members@odata.nextLink"].as_str().filter(|_| members.len() > known).map(str::to_owned);
        }
        members.truncate(MAX_MEMBERS);
        Ok(members)
    }
}

pub(super) fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str()
}

pub(super) fn last_segment(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
