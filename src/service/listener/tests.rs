//! The listener on a loopback port, with the test in the place of the intake.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::reply::Reply;
use super::{Caller, Limits, Listener, Request};
use crate::service::problems::Incidents;
use crate::service::threads::forever;
use crate::wire::{Frame, Kind};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// More than the kernel's buffers take of a reply that is not read.
const LONG: usize = 48 << 20;
const LENIENT: Limits = Limits { read_patience: PATIENCE, write_patience: PATIENCE, ..Limits::USUAL };

struct Port {
    address: SocketAddr,
    requests: Receiver<(Request, Caller)>,
    refusals: &'static Incidents,
}

impl Port {
    fn open(limits: Limits) -> Self {
        let (socket, refusals) =
            (mio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into()), forever(Incidents::default()));
        let listener = Listener::on(socket.unwrap(), limits, refusals).unwrap();
        let (address, (to_test, requests)) = (listener.address().unwrap(), mpsc::channel());
        thread::spawn(move || listener.run(|request, caller| drop(to_test.send((request, caller)))));
        Self { address, requests, refusals }
    }

    fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }

    fn next(&self) -> (Request, Caller) {
        self.requests.recv_timeout(PATIENCE).unwrap()
    }

    fn ask(&self) -> (TcpStream, Caller) {
        (self.send(query().bytes()), self.next().1)
    }

    /// Returns once the listener has dealt with all that came before.
    fn catch_up(&self) {
        let (stream, caller) = self.ask();
        caller.fail("done");
        assert_eq!(reply(stream), Frame::refusal("done").bytes());
    }
}

fn query() -> Frame {
    Frame::new(Kind::Query, b"credential", b"{}").unwrap()
}

/// What came before the connection was closed or reset.
fn reply(mut stream: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(cause) = stream.read_to_end(&mut bytes) {
        assert_eq!(cause.kind(), std::io::ErrorKind::ConnectionReset);
    }
    bytes
}

fn in_file(head: &[u8], body: &[u8]) -> Reply {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(body).unwrap();
    Reply::with_file(head.into(), file, body.len() as u64)
}

#[test]
fn a_request_that_comes_in_pieces_holds_up_nobody_and_is_handed_over_whole() {
    let (port, frame) = (Port::open(LENIENT), query());
    let mut slow = port.send(&[]);
    for byte in frame.bytes() {
        port.catch_up();
        slow.write_all(&[*byte]).unwrap();
    }
    let (request, caller) = port.next();
    assert!(matches!(request, Request::Frame(got) if got == frame));
    drop(caller);
    assert_eq!(reply(slow), b"");
}

#[test]
fn http_gets_metrics_or_a_status_and_refusals_are_counted() {
    let port = Port::open(LENIENT);
    let scraper = port.send(b"GET /metrics?x=1 HTTP/1.1\r\nHost: ctl\r\n\r\n");
    port.next().1.send_page("up 1\n");
    let page = String::from_utf8(reply(scraper)).unwrap();
    assert!(page.starts_with("HTTP/1.1 200 OK\r\n") && page.ends_with("Length: 5\r\nConnection: close\r\n\r\nup 1\n"));
    assert!(reply(port.send(b"GET / HTTP/1.0\n\n")).starts_with(b"HTTP/1.1 404"));
    let answer = Frame::new(Kind::Answer, b"", b"").unwrap();
    assert_eq!(Frame::parse(reply(port.send(answer.bytes()))).unwrap().kind(), Kind::Refusal);
    assert_eq!(port.refusals.count(), 2);
}

#[test]
fn a_reply_in_a_file_arrives_byte_for_byte() {
    let port = Port::open(LENIENT);
    let body: Vec<u8> = (0..1_000_003_u32).map(|place| (place % 251) as u8).collect();
    let (stream, caller) = port.ask();
    caller.send(in_file(b"head", &body));
    assert!(reply(stream) == [&b"head"[..], &body].concat());
}

#[test]
fn over_its_budget_the_oldest_unread_reply_of_that_kind_goes() {
    let port = Port::open(Limits { reply_bytes: 1 << 20, reply_file_bytes: 1 << 20, ..LENIENT });
    let body = vec![0; LONG];
    let sparse = || {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LONG as u64).unwrap();
        Reply::with_file(Vec::new(), file, LONG as u64)
    };
    let streams = [sparse(), body.clone().into(), sparse(), body.into()].map(|long| {
        let (stream, caller) = port.ask();
        caller.send(long);
        stream
    });
    port.catch_up();
    assert_eq!(streams.map(|stream| reply(stream).len() == LONG), [false, false, true, true]);
}

#[test]
fn over_its_budget_the_largest_unfinished_request_goes() {
    let port = Port::open(Limits { request_bytes: 1000, ..LENIENT });
    let [large, small] = [900, 300].map(|bytes| Frame::new(Kind::Query, b"", &vec![b' '; bytes]).unwrap());
    let (hog, mut modest) = (port.send(&large.bytes()[..900]), port.send(&small.bytes()[..200]));
    assert_eq!(reply(hog), b"");
    modest.write_all(&small.bytes()[200..]).unwrap();
    assert!(matches!(port.next().0, Request::Frame(got) if got == small));
}

#[test]
fn with_every_place_taken_an_idle_client_gives_way_but_none_that_awaits_its_answer() {
    let port = Port::open(Limits { connections: 2, crowded_patience: Duration::from_millis(50), ..LENIENT });
    let (waiting, caller) = port.ask();
    let idle = port.send(b"SRAT");
    port.catch_up();
    assert_eq!(reply(idle), b"");
    caller.fail("late");
    assert_eq!(reply(waiting), Frame::refusal("late").bytes());
}

#[test]
fn a_reply_that_may_linger_goes_even_if_no_other_request_comes() {
    let (stream, mut caller) = Port::open(Limits::USUAL).ask();
    caller.let_reply_linger();
    caller.fail("late");
    assert_eq!(reply(stream), Frame::refusal("late").bytes());
}

#[test]
fn a_request_that_never_ends_is_dropped() {
    let port = Port::open(Limits { read_patience: Duration::from_millis(50), ..LENIENT });
    assert_eq!(reply(port.send(&[])), b"");
}

#[test]
fn a_client_that_has_gone_is_told_from_one_that_has_only_finished_sending() {
    let port = Port::open(LENIENT);
    let [(finished, patient), (gone, deserted)] = [port.ask(), port.ask()];
    finished.shutdown(Shutdown::Write).unwrap();
    drop(gone);
    let start = Instant::now();
    while !deserted.has_hung_up() {
        assert!(start.elapsed() < PATIENCE);
        port.catch_up();
    }
    assert!(!patient.has_hung_up());
    patient.fail("whole");
    assert_eq!(reply(finished), Frame::refusal("whole").bytes());
}
