//! The caller's side: blocking, and never for longer than its patience.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Ack, Frame, Header, Kind, Seal, WireError, cluster};
use crate::config::Config;
use crate::config::slurm_conf::SlurmConf;
use crate::domain::receipt::Message;
use crate::domain::text::printable;
use crate::stored::{self, Form};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const DELIVERY_PATIENCE: Duration = Duration::from_secs(20);
const QUERY_PATIENCE: Duration = Duration::from_secs(120);
/// A long spool goes in pieces of about this size.
const BATCH_BYTES: usize = 128 << 10;

/// A query from one of Slurm's processes, which build no JSON tree of its body first.
#[derive(Serialize)]
pub(crate) struct Named<B> {
    pub name: &'static str,
    pub body: B,
}

#[derive(Clone, Debug)]
pub struct Client {
    address: String,
    /// Empty if it names none.
    cluster: String,
    seal: Seal,
    patience: Option<Duration>,
}

impl Client {
    pub fn new(address: String, munge_socket: Option<PathBuf>, slurm_uid: u32) -> Self {
        Self { address, cluster: String::new(), seal: Seal::new(munge_socket, slurm_uid), patience: None }
    }

    /// The way to the service that these settings name.
    pub fn of_cluster(config: &Config, slurm: &SlurmConf) -> Self {
        Self::new(config.service.address(slurm), slurm.munge_socket(), slurm.slurm_uid().as_raw())
            .speaking_for(slurm.cluster())
    }

    /// The service of any other cluster then refuses it.
    pub(crate) fn speaking_for(self, cluster: String) -> Self {
        Self { cluster, ..self }
    }

    /// Limits each exchange to `patience`, in place of 20 s for a delivery and 120 s for a query.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Returns once all of `messages` are on the service's disk or passed over. After an error, send them all again.
    pub fn deliver(&self, messages: &[Message]) -> Result<Ack, WireError> {
        self.deliver_stored(&messages.iter().map(stored::message::Message::of).collect::<Vec<_>>())
    }

    pub(crate) fn deliver_stored(&self, messages: &[impl Serialize]) -> Result<Ack, WireError> {
        let mut all = Ack::default();
        let (mut batch, mut first) = (Vec::new(), 0);
        for (index, message) in messages.iter().enumerate() {
            batch.push(if batch.is_empty() { b'[' } else { b',' });
            serde_json::to_writer(&mut batch, message)?;
            cluster::name_last_message(&mut batch, &self.cluster)?;
            if batch.len() >= BATCH_BYTES || index + 1 == messages.len() {
                batch.push(b']');
                let reply = self.call(Kind::Delivery, &batch, DELIVERY_PATIENCE, Kind::Delivery.limit())?;
                let ack: Ack = serde_json::from_slice(reply.body())?;
                all.ended.extend(ack.ended);
                all.passed_over.extend(ack.passed_over.iter().map(|place| place.saturating_add(first)));
                batch.clear();
                first = index + 1;
            }
        }
        Ok(all)
    }

    /// Sends `request` as JSON, in the name of this process's user.
    pub fn ask<A: DeserializeOwned>(&self, request: &impl Serialize) -> Result<A, WireError> {
        Ok(serde_json::from_slice(self.query(request, usize::MAX)?.body())?)
    }

    /// For an answer that is not JSON, and of at most `limit` bytes.
    pub(crate) fn ask_for_bytes(&self, request: &impl Serialize, limit: usize) -> Result<Vec<u8>, WireError> {
        Ok(self.query(request, limit)?.body().into())
    }

    /// For a query whose short answer is not signed, and so may be anybody's.
    pub(crate) fn tell<A: DeserializeOwned>(&self, request: &impl Serialize) -> Result<A, WireError> {
        let (_, reply) = self.exchange(Kind::Query, &self.named(request)?, QUERY_PATIENCE, Kind::Refusal.limit())?;
        Ok(serde_json::from_slice(reply.body())?)
    }

    fn query(&self, request: &impl Serialize, limit: usize) -> Result<Frame, WireError> {
        self.call(Kind::Query, &self.named(request)?, QUERY_PATIENCE, limit)
    }

    fn named(&self, request: &impl Serialize) -> serde_json::Result<Vec<u8>> {
        let mut json = serde_json::to_vec(request)?;
        cluster::name_query(&mut json, &self.cluster).map(|()| json)
    }

    fn call(&self, kind: Kind, body: &[u8], usual: Duration, reply_limit: usize) -> Result<Frame, WireError> {
        let (request, reply) = self.exchange(kind, body, usual, reply_limit)?;
        match self.seal.signer(&reply, request.credential())? {
            uid if self.seal.trusts(uid) => Ok(reply),
            uid => Err(WireError::Impostor(uid)),
        }
    }

    /// The request as it was sent, and its answer, which is not verified yet.
    fn exchange(&self, kind: Kind, body: &[u8], usual: Duration, limit: usize) -> Result<(Frame, Frame), WireError> {
        let unreachable = |cause| WireError::Unreachable { address: self.address.clone(), cause };
        let mut line = Line::open(&self.address, self.patience.unwrap_or(usual)).map_err(unreachable)?;
        let request = self.seal.sign(kind, body, &[])?;
        let mut header = [0; Header::BYTES];
        line.write_all(request.bytes()).and_then(|()| line.read_exact(&mut header)).map_err(unreachable)?;
        let length = reply_bytes(&header, limit)?;
        let mut bytes = header.to_vec();
        line.take((length - Header::BYTES) as u64).read_to_end(&mut bytes).map_err(unreachable)?;
        let reply = Frame::parse(bytes)?;
        match reply.kind() {
            Kind::Answer => Ok((request, reply)),
            Kind::Refusal => Err(WireError::Refused(printable(&String::from_utf8_lossy(reply.body())))),
            Kind::Delivery | Kind::Query => Err(WireError::Foreign),
        }
    }
}

/// `TooLarge` is kept for our own request, which the caller then gives up. No unsigned reply may bring that about.
fn reply_bytes(header: &[u8; Header::BYTES], limit: usize) -> Result<usize, WireError> {
    match Header::parse(header).map(|header| header.frame_bytes()) {
        // One of Slurm's daemons should not hold a longer reply than it needs from whoever has the port.
        Ok(bytes) if bytes > limit => Err(WireError::Foreign),
        Err(WireError::TooLarge { .. }) => Err(WireError::Foreign),
        other => other,
    }
}

/// A connection with one deadline for all of its reads and writes.
struct Line {
    stream: TcpStream,
    deadline: Instant,
}

impl Line {
    fn open(address: &str, patience: Duration) -> io::Result<Self> {
        let deadline = Instant::now() + patience;
        let mut failure = io::Error::other("the name has no address");
        for address in address.to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, time_left(deadline)?.min(CONNECT_PATIENCE)) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| Self { stream, deadline }),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// A socket reports its time-out as `WouldBlock`, which reads as nonsense in a message.
fn name_time_out(cause: io::Error) -> io::Error {
    if cause.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { cause }
}

impl Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(time_left(self.deadline)?))?;
        match self.stream.read(buffer).map_err(name_time_out)? {
            0 if !buffer.is_empty() => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up")),
            count => Ok(count),
        }
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(time_left(self.deadline)?))?;
        self.stream.write(bytes).map_err(name_time_out)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
