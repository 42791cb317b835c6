//! The BMC's figures for the node, in-band through the kernel's IPMI device: DCMI's watts, and Lenovo's own.

mod kernel;
pub mod xcc;

use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::source::{Failure, Host, Opened, Plan, Source};
use super::sysfs::unreadable;
use crate::domain::meter::{Observation, Rank, Reading, Sensor, Zone};

pub(super) const FAMILY: &str = "ipmi";
const DEVICES: [&str; 3] = ["dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0"];
const DCMI: u8 = 0xdc;
const GET_DEVICE_ID: Command = (0x06, 0x01, &[]);
const GET_POWER_READING: Command = (0x2c, 0x02, &[DCMI, 0x01, 0, 0]);

/// The network function, the command and its data.
type Command = (u8, u8, &'static [u8]);

pub(super) fn plan(host: &Host) -> Option<Plan> {
    host.first_existing(&DEVICES).map(|_| Plan::new(host, FAMILY, 1.0))
}

struct Bmc {
    device: File,
    sequence: libc::c_long,
    timeout: Duration,
    accept_deactivated: bool,
    /// None until the BMC has said.
    has_xcc: Option<bool>,
}

pub(super) fn open(host: &Host) -> Opened {
    let path = host.first_existing(&DEVICES).ok_or_else(|| "the IPMI device is gone; load ipmi_devintf".to_owned())?;
    let device = File::options().read(true).write(true).open(&path).map_err(|cause| unreadable(&path, &cause))?;
    let accept_deactivated = host.settings.ipmi_accept_deactivated;
    Ok(Box::new(Bmc { device, sequence: 0, timeout: host.timeout(), accept_deactivated, has_xcc: None }))
}

impl Bmc {
    /// The reply, from its completion code on.
    fn ask(&mut self, command: Command) -> Result<Vec<u8>, String> {
        self.exchange(command).map_err(|cause| format!("the BMC does not answer: {}", cause.desc()))
    }

    fn exchange(&mut self, command: Command) -> nix::Result<Vec<u8>> {
        self.sequence = self.sequence.wrapping_add(1);
        kernel::send(&self.device, self.sequence, command)?;
        // A poll asks up to three times, and should say what is wrong before the supervisor ends it.
        let deadline = Instant::now() + self.timeout / if command == GET_POWER_READING { 2 } else { 5 };
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let left = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            let ready = poll(&mut [PollFd::new(self.device.as_fd(), PollFlags::POLLIN)], left);
            match ready.and_then(|_| kernel::receive(&self.device)) {
                Ok((sequence, reply)) if sequence == self.sequence => return Ok(reply),
                // The answer to a question that timed out may still come.
                Ok(_) | Err(Errno::EAGAIN | Errno::EINTR | Errno::EMSGSIZE) => {}
                Err(cause) => return Err(cause),
            }
        }
        Err(Errno::ETIMEDOUT)
    }

    /// None where the BMC has no such meter, or has not yet shown that it has.
    fn xcc(&mut self) -> Option<Observation> {
        if self.has_xcc.is_none() {
            // The same numbers may mean anything to another maker's BMC.
            if !xcc::is_lenovos(&self.ask(GET_DEVICE_ID).ok()?)? {
                self.has_xcc = Some(false);
            }
        }
        if self.has_xcc == Some(false) {
            return None;
        }
        let reply = self.ask(xcc::GET_ENERGY);
        self.has_xcc = self.has_xcc.or_else(|| xcc::is_offered(reply.as_ref().ok()?));
        self.has_xcc?.then(|| Observation::new(xcc::sensor(), reply.and_then(|reply| xcc::reading(&reply))))
    }
}

impl Source for Bmc {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let watts = self.ask(GET_POWER_READING).and_then(|reply| current_watts(&reply, self.accept_deactivated));
        let dcmi = |watts: u16| {
            Observation::new(Sensor::new("ipmi:dcmi", Zone::Node, Rank::Third), Ok(Reading::power(watts.into())))
        };
        // Last, since the readings are timed as the poll ends, and a counter minds that more.
        match self.xcc() {
            Some(xcc) => Ok(watts.ok().map(dcmi).into_iter().chain([xcc]).collect()),
            None => Ok(vec![dcmi(watts?)]),
        }
    }
}

/// The reply's average is of no use: its window is anything from a second to a month.
pub fn current_watts(reply: &[u8], accept_deactivated: bool) -> Result<u16, String> {
    const ACTIVE: u8 = 0x40;
    match *reply {
        [0, DCMI, low, high, ..] if reply.len() >= 19 => match u16::from_le_bytes([low, high]) {
            u16::MAX => Err("the BMC says that its power is unknown".into()),
            watts if reply[18] & ACTIVE != 0 || accept_deactivated => Ok(watts),
            watts => Err(format!(
                "the BMC calls its reading ({watts} W) deactivated; if it is right, set [sensors] ipmi-accept-deactivated"
            )),
        },
        [0xc1, ..] => {
            Err("the BMC has no DCMI power reading; try Redfish, or set [sensors] ignore = [\"ipmi\"]".into())
        }
        _ => Err(no_reading(reply)),
    }
}

fn no_reading(reply: &[u8]) -> String {
    match *reply {
        [code @ 1..=u8::MAX, ..] => format!("the BMC refused with completion code {code:#04x}"),
        _ => format!("the BMC's reply of {} bytes is not a power reading", reply.len()),
    }
}
