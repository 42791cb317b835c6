//! The one thread that touches clients' sockets. It never waits for any of them, and sheds the slowest first.

mod caller;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};

pub use self::caller::{Caller, Request};
use self::caller::{Outbox, Parsed};
use super::settings::Settings;
use super::shared::Shared;

const MAX_CONNECTIONS: u64 = 2048;
/// Descriptors kept back for the database, MUNGE and libslurm.
const RESERVED_FILES: u64 = 128;
const READ_PATIENCE: Duration = Duration::from_secs(10);
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
/// With every place taken, a client that has had this long to send its request gives way to a new one.
const CROWDED_PATIENCE: Duration = Duration::from_secs(1);
/// For all requests that are coming in or being worked on, and for all replies but the newest.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_REPLY_BYTES: usize = 64 << 20;
const TICK: Duration = Duration::from_millis(200);
const LISTENER: Token = Token(0);
const WAKER: Token = Token(1);

pub struct Listener {
    listener: TcpListener,
    poll: Poll,
    /// Tokens only rise, so the first is the oldest.
    connections: BTreeMap<Token, Connection>,
    last_token: usize,
    capacity: usize,
    request_bytes: usize,
}

struct Connection {
    stream: TcpStream,
    peer: IpAddr,
    state: State,
    since: Instant,
    /// Its part of `request_bytes`.
    charged: usize,
}

enum State {
    Reading(Vec<u8>),
    Working,
    Writing(io::Cursor<Vec<u8>>),
}

impl Listener {
    pub fn bind(settings: &Settings) -> anyhow::Result<Self> {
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
        let mut listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        // All the nodes of a large job come at once.
        listen(&listener, Backlog::MAXALLOWABLE)?;
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;

        let (_, allowed) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let files = allowed.min(MAX_CONNECTIONS + RESERVED_FILES);
        setrlimit(Resource::RLIMIT_NOFILE, files, allowed)?;
        let capacity = files.saturating_sub(RESERVED_FILES).max(1) as usize;
        Ok(Self { listener, poll, connections: BTreeMap::new(), last_token: WAKER.0, capacity, request_bytes: 0 })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Hands each whole request to `route`, which must not block. Returns only if polling fails.
    pub fn run(mut self, shared: &Shared, route: impl Fn(Request, Caller)) {
        if let Err(cause) = self.serve(shared, &route) {
            log::error!("cannot wait for connections: {cause}");
        }
    }

    fn serve(&mut self, shared: &Shared, route: &impl Fn(Request, Caller)) -> io::Result<()> {
        let (replies, outgoing) = mpsc::channel();
        let outbox = Outbox { replies, waker: Arc::new(Waker::new(self.poll.registry(), WAKER)?) };
        let mut events = Events::with_capacity(1024);
        let (mut expired, mut knocking) = (Instant::now(), false);
        loop {
            match self.poll.poll(&mut events, (knocking || !self.connections.is_empty()).then_some(TICK)) {
                Err(cause) if cause.kind() != ErrorKind::Interrupted => return Err(cause),
                _ => {}
            }
            for token in events.iter().map(mio::event::Event::token) {
                knocking |= token == LISTENER;
                match self.read(token) {
                    Parsed::Incomplete => self.write(token),
                    Parsed::Whole(request) => {
                        let caller = Caller::new(&request, self.connections[&token].peer, token, outbox.clone());
                        route(request, caller);
                    }
                    Parsed::Refused(cause, reply) => {
                        shared.note_refusal(self.connections[&token].peer, &cause);
                        self.reply(token, reply);
                    }
                }
            }
            outgoing.try_iter().for_each(|(token, reply)| self.reply(token, reply));
            if expired.elapsed() >= TICK {
                self.expire();
                expired = Instant::now();
            }
            knocking = knocking && self.accept();
        }
    }

    /// Whether somebody may still be waiting to get in.
    fn accept(&mut self) -> bool {
        loop {
            let mut displaced = None;
            if self.connections.len() >= self.capacity {
                let dawdles =
                    |it: &Connection| !matches!(it.state, State::Working) && it.since.elapsed() >= CROWDED_PATIENCE;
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
            if self.poll.registry().register(&mut stream, token, Interest::READABLE | Interest::WRITABLE).is_ok() {
                let state = State::Reading(Vec::new());
                self.connections.insert(token, Connection { stream, peer, state, since: Instant::now(), charged: 0 });
            }
        }
    }

    /// The connection is still there after anything but `Incomplete`.
    fn read(&mut self, token: Token) -> Parsed {
        let mut chunk = [0; 16 << 10];
        while let Some(connection) = self.connections.get_mut(&token)
            && let State::Reading(bytes) = &mut connection.state
        {
            match connection.stream.read(&mut chunk) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.close(token),
                Ok(count) => {
                    bytes.extend_from_slice(&chunk[..count]);
                    connection.charged += count;
                    self.request_bytes += count;
                    let parsed = caller::parse(bytes);
                    self.shed_requests(token);
                    if let Some(connection) =
                        self.connections.get_mut(&token).filter(|_| !matches!(parsed, Parsed::Incomplete))
                    {
                        connection.state = State::Working;
                        return parsed;
                    }
                }
            }
        }
        Parsed::Incomplete
    }

    /// Over the budget, the largest unfinished request goes. Its sender, if honest, tries again.
    fn shed_requests(&mut self, reading: Token) {
        while self.request_bytes > MAX_REQUEST_BYTES && self.connections.contains_key(&reading) {
            let unfinished = self.connections.iter().filter(|(_, it)| matches!(it.state, State::Reading(_)));
            self.close(unfinished.max_by_key(|(_, it)| it.charged).map_or(reading, |(&token, _)| token));
        }
    }

    fn reply(&mut self, token: Token, reply: Vec<u8>) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        self.request_bytes -= std::mem::take(&mut connection.charged);
        (connection.state, connection.since) = (State::Writing(io::Cursor::new(reply)), Instant::now());
        self.write(token);
        if self.connections.contains_key(&token) {
            self.shed_replies();
        }
    }

    /// Over the budget, the replies that have waited longest for their readers go.
    fn shed_replies(&mut self) {
        let unread = self.connections.iter().filter_map(|(&token, it)| match &it.state {
            State::Writing(reply) => Some((it.since, token, reply.get_ref().len())),
            _ => None,
        });
        let mut newest_first: Vec<_> = unread.collect();
        newest_first.sort_by(|a, b| b.cmp(a));
        let mut held = 0;
        for (_, token, bytes) in newest_first {
            if held > MAX_REPLY_BYTES {
                self.close(token);
            }
            held += bytes;
        }
    }

    fn write(&mut self, token: Token) {
        while let Some(connection) = self.connections.get_mut(&token)
            && let State::Writing(reply) = &mut connection.state
        {
            let rest = &reply.get_ref()[reply.position() as usize..];
            match if rest.is_empty() { Ok(0) } else { connection.stream.write(rest) } {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.close(token),
                Ok(count) => reply.set_position(reply.position() + count as u64),
            }
        }
    }

    fn expire(&mut self) {
        let is_late = |it: &Connection| match it.state {
            State::Reading(_) => it.since.elapsed() > READ_PATIENCE,
            State::Working => false,
            State::Writing(_) => it.since.elapsed() > WRITE_PATIENCE,
        };
        let late: Vec<_> = self.connections.iter().filter(|(_, it)| is_late(it)).map(|(&token, _)| token).collect();
        late.into_iter().for_each(|token| self.close(token));
    }

    fn close(&mut self, token: Token) {
        self.request_bytes -= self.connections.remove(&token).map_or(0, |closed| closed.charged);
    }
}
