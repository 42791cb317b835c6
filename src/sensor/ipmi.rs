//! The BMC's figure for the node: DCMI's Get Power Reading, in-band through the kernel's IPMI device.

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
const GROUP_EXTENSION: u8 = 0x2c;
const GET_POWER_READING: u8 = 0x02;
const DCMI: u8 = 0xdc;
const SYSTEM_POWER_STATISTICS: [u8; 4] = [DCMI, 0x01, 0, 0];

pub(super) fn plan(host: &Host) -> Option<Plan> {
    host.first_existing(&DEVICES).map(|_| Plan::new(host, FAMILY, 1.0))
}

struct Bmc {
    device: File,
    sequence: libc::c_long,
    timeout: Duration,
    accept_deactivated: bool,
}

pub(super) fn open(host: &Host) -> Opened {
    let path = host.first_existing(&DEVICES).ok_or_else(|| "the IPMI device is gone; load ipmi_devintf".to_owned())?;
    let device = File::options().read(true).write(true).open(&path).map_err(|cause| unreadable(&path, &cause))?;
    // Half, so that we say what is wrong before the supervisor ends us.
    let timeout = host.timeout() / 2;
    Ok(Box::new(Bmc { device, sequence: 0, timeout, accept_deactivated: host.settings.ipmi_accept_deactivated }))
}

impl Bmc {
    fn ask(&mut self) -> nix::Result<Vec<u8>> {
        self.sequence = self.sequence.wrapping_add(1);
        kernel::send(&self.device, self.sequence, GROUP_EXTENSION, GET_POWER_READING, SYSTEM_POWER_STATISTICS)?;
        let deadline = Instant::now() + self.timeout;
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
}

impl Source for Bmc {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let reply = self.ask().map_err(|cause| format!("the BMC does not answer: {}", cause.desc()))?;
        let reading = Reading::power(current_watts(&reply, self.accept_deactivated)?.into());
        Ok(vec![Observation::new(Sensor::new("ipmi:dcmi", Zone::Node, Rank::Third), Ok(reading))])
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
        [code @ 1..=u8::MAX, ..] => Err(format!("the BMC refused with completion code {code:#04x}")),
        _ => Err(format!("the BMC's reply of {} bytes is no power reading", reply.len())),
    }
}

/// The two calls of linux/ipmi.h that we need.
#[allow(unsafe_code)]
mod kernel {
    use std::fs::File;
    use std::os::fd::AsRawFd;

    use libc::{c_int, c_long, c_short, c_uint};

    const SYSTEM_INTERFACE: c_int = 0x0c;
    const BMC_CHANNEL: c_short = 0x0f;

    #[repr(C)]
    struct Address {
        kind: c_int,
        channel: c_short,
        lun: u8,
    }

    #[repr(C)]
    struct Message {
        function: u8,
        command: u8,
        length: u16,
        data: *mut u8,
    }

    #[repr(C)]
    pub struct Request {
        address: *mut Address,
        address_length: c_uint,
        sequence: c_long,
        message: Message,
    }

    #[repr(C)]
    pub struct Reply {
        kind: c_int,
        address: *mut u8,
        address_length: c_uint,
        sequence: c_long,
        message: Message,
    }

    nix::ioctl_read!(send_command, b'i', 13, Request);
    nix::ioctl_readwrite!(receive_truncated, b'i', 11, Reply);

    pub fn send(device: &File, sequence: c_long, function: u8, command: u8, mut data: [u8; 4]) -> nix::Result<()> {
        let mut address = Address { kind: SYSTEM_INTERFACE, channel: BMC_CHANNEL, lun: 0 };
        let message = Message { function, command, length: data.len() as u16, data: data.as_mut_ptr() };
        let address_length = size_of::<Address>() as c_uint;
        let mut request = Request { address: &raw mut address, address_length, sequence, message };
        // SAFETY: the request has the kernel's layout, and its pointers are to locals of the stated lengths.
        unsafe { send_command(device.as_raw_fd(), &raw mut request) }.map(drop)
    }

    pub fn receive(device: &File) -> nix::Result<(c_long, Vec<u8>)> {
        let (mut address, mut data) = ([0; 64], vec![0; 272]);
        let message = Message { function: 0, command: 0, length: data.len() as u16, data: data.as_mut_ptr() };
        let address_length = address.len() as c_uint;
        let mut reply = Reply { kind: 0, address: address.as_mut_ptr(), address_length, sequence: 0, message };
        // SAFETY: as above; the kernel writes no more than the stated lengths.
        unsafe { receive_truncated(device.as_raw_fd(), &raw mut reply) }?;
        data.truncate(reply.message.length.into());
        Ok((reply.sequence, data))
    }
}
