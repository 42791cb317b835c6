//! Spares each call to slurmdbd two delayed TCP acknowledgements.
//!
//! Before 24.11 both sides write a message's length and its body apart, with Nagle's algorithm on, so
//! each body waits 40 ms for the length to be acknowledged. `TCP_NODELAY` fixes our half. slurmdbd's half
//! needs `TCP_QUICKACK` on our socket, which the kernel forgets at each of our writes: so a second
//! thread sets it while a call is under way.

use std::os::fd::RawFd;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::socket::{SockaddrStorage, getpeername};

use crate::slurm::release::SLURMDBD_WAITS_FOR_ACKS;

const FIRST_NUDGE: Duration = Duration::from_micros(100);
const SLOWEST_NUDGE: Duration = Duration::from_secs(1);
/// Linux delays an acknowledgement by at least 40 ms.
const SUSPICIOUSLY_SLOW: Duration = Duration::from_millis(39);
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

struct Calls {
    under_way: usize,
    begun: u64,
    /// libslurm's own. It may close one at any time, and then a stale number does no harm.
    sockets: Vec<RawFd>,
    searched: Option<Instant>,
}

static CALLS: Mutex<Calls> = Mutex::new(Calls { under_way: 0, begun: 0, sockets: Vec::new(), searched: None });
static BEGUN: Condvar = Condvar::new();

/// Runs a call to the slurmdbd on `port`, leaving `errno` as the call left it.
pub(super) fn with_quick_acks<T>(port: u16, call: impl FnOnce() -> T) -> T {
    static NUDGER: Once = Once::new();
    if SLURMDBD_WAITS_FOR_ACKS {
        NUDGER.call_once(|| drop(thread::Builder::new().name("nudger".into()).spawn(nudge)));
    }
    {
        let mut calls = calls();
        calls.under_way += 1;
        calls.begun += 1;
    }
    BEGUN.notify_one();
    let start = Instant::now();
    nix::errno::Errno::clear();
    let outcome = call();
    let errno = nix::errno::Errno::last_raw();
    let mut calls = calls();
    calls.under_way -= 1;
    // libslurm connects and reconnects unannounced, and a slow call is the sign of a new socket.
    if start.elapsed() >= SUSPICIOUSLY_SLOW && calls.searched.is_none_or(|at| at.elapsed() >= SEARCH_INTERVAL) {
        let found = sockets_to(port);
        found.iter().for_each(|&socket| switch_on(socket, libc::TCP_NODELAY));
        calls.searched = (found == calls.sockets).then(Instant::now);
        calls.sockets = found;
    }
    drop(calls);
    nix::errno::Errno::set_raw(errno);
    outcome
}

fn calls() -> MutexGuard<'static, Calls> {
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn nudge() {
    let (mut calls, mut pause) = (calls(), FIRST_NUDGE);
    loop {
        calls = BEGUN.wait_while(calls, |calls| calls.under_way == 0).unwrap_or_else(PoisonError::into_inner);
        let begun = calls.begun;
        calls = BEGUN.wait_timeout(calls, pause).unwrap_or_else(PoisonError::into_inner).0;
        if calls.begun == begun {
            calls.sockets.iter().for_each(|&socket| switch_on(socket, libc::TCP_QUICKACK));
        }
        pause = if calls.begun == begun && calls.under_way > 0 { (pause * 4).min(SLOWEST_NUDGE) } else { FIRST_NUDGE };
    }
}

fn sockets_to(port: u16) -> Vec<RawFd> {
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let peer_port = |socket| {
        let peer: SockaddrStorage = getpeername(socket).ok()?;
        peer.as_sockaddr_in().map(|peer| peer.port()).or(peer.as_sockaddr_in6().map(|peer| peer.port()))
    };
    let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    numbers.filter(|&socket| peer_port(socket) == Some(port)).collect()
}

fn switch_on(socket: RawFd, option: libc::c_int) {
    let on: libc::c_int = 1;
    // SAFETY: the value is an int of the stated size. On anything but a TCP socket the call only fails.
    unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, option, (&raw const on).cast(), size_of_val(&on) as u32) };
}
