//! The two calls of linux/ipmi.h that we need.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

use libc::{c_int, c_long, c_short, c_uint};

use super::Command;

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

pub fn send(device: &File, sequence: c_long, (function, command, data): Command) -> nix::Result<()> {
    let mut data = data.to_vec();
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
