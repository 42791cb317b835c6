//! The one thread that touches clients' sockets. It never waits for any of them, and sheds the slowest first.

mod caller;
mod limits;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use nix::sys::socket::{Backlog, listen};

pub use self::caller::Caller;
use self::caller::Outbox;
use self::limits::Limits;
use self::reply::Reply;
use self::request::Parsed;
pub use self::request::Request;
use super::problems::Incidents;
use super::settings::Settings;
use crate::clock;
use crate::wire::{Frame, Kind};

const TICK: Duration = Duration::from_millis(200);
/// For so long after it has handed a request over, the listener looks for the reply without being woken.
const LINGER: Duration = Duration::from_millis(10);
const CHUNK_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 16 << 10;
const LISTENER: Token = Token(0);
const WAKER: Token = Token(1);

pub struct Listener {
    listener: TcpListener,
    poll: Poll,
    /// Tokens only rise, so the first is the oldest.
    connections: BTreeMap<Token, Connection>,
    last_token: usize,
    request_bytes: usize,
    /// Room for one read or write, kept since clearing a new one costs more than most of those.
    chunk: Vec<u8>,
    limits: Limits,
    refusals: &'static Incidents,
}

struct Connection {
    stream: TcpStream,
    peer: IpAddr,
    state: State,
    since: Instant,
    /// Its part of `request_bytes`.
    charged: usize,
    /// How much of the reply has gone.
    sent: u64,
}

enum State {
    Reading(Vec<u8>),
    /// A query has the flag that tells its caller of a hang-up.
    Working(Option<Arc<AtomicBool>>),
    Writing(Reply),
}

impl Listener {
    pub fn bind(settings: &Settings, refusals: &'static Incidents) -> anyhow::Result<Self> {
        let service = &settings.config.service;
        let address = service.address(&settings.slurm);
        let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let port: u16 = port.with_context(|| format!("[service] address must be host:port, not {address:?}"))?;
        let listener = match service.listen {
            Some(only) => TcpListener::bind(only),
            None => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port).into())
                .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port).into())),
        };
        let port = service.listen.map_or(port, |only| only.port());
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        Ok(Self::on(listener, Limits::USUAL.claim_files()?, refusals)?)
    }

    fn on(mut listener: TcpListener, limits: Limits, refusals: &'static Incidents) -> io::Result<Self> {
        // All the nodes of a large job come at once.
        listen(&listener, Backlog::MAXALLOWABLE)?;
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let (connections, chunk) = (BTreeMap::new(), vec![0; CHUNK_BYTES]);
        Ok(Self { listener, poll, connections, last_token: WAKER.0, request_bytes: 0, chunk, limits, refusals })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Hands each whole request to `route`, which must not block. Returns only if polling fails.
    pub fn run(mut self, route: impl Fn(Request, Caller)) {
        if let Err(cause) = self.serve(&route) {
            log::error!("cannot wait for connections: {cause}");
        }
    }

    fn serve(&mut self, route: &impl Fn(Request, Caller)) -> io::Result<()> {
        let (replies, outgoing) = mpsc::channel();
        let waker = Arc::new(Waker::new(self.poll.registry(), WAKER)?);
        let outbox = Outbox { replies, waker, refusals: self.refusals };
        let mut events = Events::with_capacity(1024);
        let (mut expired, mut handed_over, mut knocking) = (Instant::now(), Instant::now(), false);
        loop {
            let patience = if handed_over.elapsed() < LINGER { LINGER } else { TICK };
            match self.poll.poll(&mut events, (knocking || !self.connections.is_empty()).then_some(patience)) {
                Err(cause) if cause.kind() != ErrorKind::Interrupted => return Err(cause),
                _ => {}
            }
            for event in &events {
                let token = event.token();
                knocking |= token == LISTENER;
                match self.read(token) {
                    Parsed::Incomplete => self.write(token),
                    Parsed::Whole(request) => {
                        self.hand_over(event, request, &outbox, route);
                        handed_over = Instant::now();
                    }
                    Parsed::Refused(cause, reply) => {
                        outbox.note_refusal(self.connections[&token].peer, &cause);
                        self.reply(token, reply.into());
                    }
                }
                self.notice_hang_up(event);
            }
            outgoing.try_iter().for_each(|(token, reply)| self.reply(token, reply));
            if expired.elapsed() >= TICK {
                self.expire();
                expired = Instant::now();
            }
            knocking = knocking && self.accept();
        }
    }

    fn hand_over(&mut self, event: &Event, request: Request, outbox: &Outbox, route: &impl Fn(Request, Caller)) {
        let token = event.token();
        let Some(connection) = self.connections.get_mut(&token) else { return };
        let hung_up = Arc::<AtomicBool>::default();
        let is_query = matches!(&request, Request::Frame(frame) if frame.kind() == Kind::Query);
        connection.state = State::Working(is_query.then(|| hung_up.clone()));
        let mut caller = Caller::new(&request, connection.peer, hung_up, token, outbox.clone());
        caller.arrived = (!event.is_read_closed()).then(|| clock::now().uptime);
        route(request, caller);
    }

    /// A client that has gone looks like one that has only shut its sending side, until something is sent to it. So
    /// it gets the byte that every frame starts with ahead of time, which the first answers with a reset.
    fn notice_hang_up(&mut self, event: &Event) {
        let Some(Connection { state: State::Working(Some(hung_up)), stream, sent, .. }) =
            self.connections.get_mut(&event.token())
        else {
            return;
        };
        if event.is_error() || event.is_write_closed() {
            hung_up.store(true, Relaxed);
        } else if event.is_read_closed() && *sent == 0 {
            *sent = stream.write(&Frame::refusal("").bytes()[..1]).unwrap_or(0) as u64;
        }
    }

    /// Whether somebody may still be waiting to get in.
    fn accept(&mut self) -> bool {
        loop {
            let mut displaced = None;
            if self.connections.len() >= self.limits.connections {
                let dawdles = |it: &Connection| {
                    !matches!(it.state, State::Working(_)) && it.since.elapsed() >= self.limits.crowded_patience
                };
                let Some((&token, _)) = self.connections.iter().find(|(_, it)| dawdles(it)) else { return true };
                displaced = Some(token);
            }
            let (mut stream, peer) = match self.listener.accept() {
                Ok(accepted) => accepted,
                Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => continue,
                Err(cause) => return cause.kind() != ErrorKind::WouldBlock,
            };
            displaced.into_iter().for_each(|token| self.close(token));
            self.last_token += 1;
            let (token, peer) = (Token(self.last_token), peer.ip().to_canonical());
            if self.poll.registry().register(&mut stream, token, Interest::READABLE).is_ok() {
                let (state, since) = (State::Reading(Vec::new()), Instant::now());
                self.connections.insert(token, Connection { stream, peer, state, since, charged: 0, sent: 0 });
            }
        }
    }

    /// The connection is still there after anything but `Incomplete`.
    fn read(&mut self, token: Token) -> Parsed {
        while let Some(connection) = self.connections.get_mut(&token)
            && let State::Reading(bytes) = &mut connection.state
        {
            match connection.stream.read(&mut self.chunk[..READ_BYTES]) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.close(token),
                Ok(count) => {
                    bytes.extend_from_slice(&self.chunk[..count]);
                    connection.charged += count;
                    self.request_bytes += count;
                    let parsed = request::parse(bytes);
                    self.shed_requests(token);
                    if self.connections.contains_key(&token) && !matches!(parsed, Parsed::Incomplete) {
                        return parsed;
                    }
                }
            }
        }
        Parsed::Incomplete
    }

    /// Over the budget, the largest unfinished request goes. Its sender, if honest, tries again.
    fn shed_requests(&mut self, reading: Token) {
        while self.request_bytes > self.limits.request_bytes && self.connections.contains_key(&reading) {
            let unfinished = self.connections.iter().filter(|(_, it)| matches!(it.state, State::Reading(_)));
            self.close(unfinished.max_by_key(|(_, it)| it.charged).map_or(reading, |(&token, _)| token));
        }
    }

    fn reply(&mut self, token: Token, reply: Reply) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        self.request_bytes -= std::mem::take(&mut connection.charged);
        (connection.state, connection.since) = (State::Writing(reply), Instant::now());
        self.write(token);
        if self.connections.contains_key(&token) {
            self.shed_replies();
        }
    }

    /// Over the budget, the replies that have waited longest for their readers go.
    fn shed_replies(&mut self) {
        let unread = self.connections.iter().filter_map(|(&token, it)| match &it.state {
            State::Writing(reply) => Some((it.since, token, reply.size())),
            _ => None,
        });
        let mut newest_first: Vec<_> = unread.collect();
        newest_first.sort_by(|a, b| b.cmp(a));
        let (mut in_memory, mut in_files) = (0, 0);
        for (_, token, (has_file, bytes)) in newest_first {
            let (held, limit) = match has_file {
                true => (&mut in_files, self.limits.reply_file_bytes),
                false => (&mut in_memory, self.limits.reply_bytes),
            };
            if *held > limit {
                self.close(token);
            }
            *held += bytes;
        }
    }

    fn write(&mut self, token: Token) {
        while let Some(connection) = self.connections.get_mut(&token)
            && let State::Writing(reply) = &connection.state
        {
            let rest = reply.rest(connection.sent, &mut self.chunk);
            match rest.and_then(|rest| if rest.is_empty() { Ok(0) } else { connection.stream.write(rest) }) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    // Asked for only now, as most replies go at once.
                    if self.poll.registry().reregister(&mut connection.stream, token, Interest::WRITABLE).is_err() {
                        self.close(token);
                    }
                    return;
                }
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.close(token),
                Ok(count) => connection.sent += count as u64,
            }
        }
    }

    fn expire(&mut self) {
        let is_late = |it: &Connection| match it.state {
            State::Reading(_) => it.since.elapsed() > self.limits.read_patience,
            State::Working(_) => false,
            State::Writing(_) => it.since.elapsed() > self.limits.write_patience,
        };
        let late: Vec<_> = self.connections.iter().filter(|(_, it)| is_late(it)).map(|(&token, _)| token).collect();
        late.into_iter().for_each(|token| self.close(token));
    }

    fn close(&mut self, token: Token) {
        self.request_bytes -= self.connections.remove(&token).map_or(0, |closed| closed.charged);
    }
}
