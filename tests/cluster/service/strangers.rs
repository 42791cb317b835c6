//! Who may tell the service what, and clients that send too much or too slowly.

use std::io::{Read, Write};
use std::iter;
use std::net::{TcpListener, TcpStream};

use slurm_ratio::wire::{Frame, Header, Kind};

use super::{status, wait_shown, with_nodes};
use crate::harness::{Cluster, SERVICE_ADDRESS, receipt, wait_for, wait_until};

/// Room for 128 connections, and less memory than the clients below offer.
const CAPS: &str = "wrapper=(prlimit --data=268435456 --nofile=256 --cpu=60)";

fn exchange(cluster: &Cluster, request: &[u8]) -> Vec<u8> {
    cluster.in_network(|| {
        let (mut stream, mut reply) = (TcpStream::connect(SERVICE_ADDRESS).unwrap(), Vec::new());
        stream.write_all(request).unwrap();
        // A refusal that leaves bytes unread ends in a reset.
        let _ = stream.read_to_end(&mut reply);
        reply
    })
}

#[track_caller]
fn refusal(cluster: &Cluster, request: &[u8]) -> String {
    let reply = Frame::parse(exchange(cluster, request)).unwrap();
    assert_eq!(reply.kind(), Kind::Refusal);
    String::from_utf8_lossy(reply.body()).into()
}

/// The same frame with a good credential of another user's.
fn signed_by(cluster: &Cluster, user: &str, frame: &Frame) -> Frame {
    let credential = String::from_utf8_lossy(frame.credential());
    let credential = cluster.run(user, &format!("echo {credential} | unmunge --metadata /dev/null | munge")).ok();
    Frame::new(frame.kind(), credential.as_bytes(), frame.body()).unwrap()
}

#[test]
fn only_an_intact_and_fresh_receipt_from_root_or_slurm_user_counts() {
    let cluster = with_nodes(&["n1"]).without_plugstack().start();
    let job = cluster.sbatch("", "true");
    job.wait_ended();
    let body = |joules| serde_json::to_vec(&[receipt(1, "n1", joules)]).unwrap();
    let frame = |joules| cluster.seal().sign(Kind::Delivery, &body(joules), &[]).unwrap();

    let from_alice = signed_by(&cluster, "alice", &frame(1.0));
    assert!(refusal(&cluster, from_alice.bytes()).contains("only root and SlurmUser may send receipts, not uid 2001"));
    let altered = Frame::new(Kind::Delivery, frame(2.0).credential(), &body(4.0)).unwrap();
    assert!(refusal(&cluster, altered.bytes()).contains("not the one that was signed"));
    let unsigned = Frame::new(Kind::Delivery, b"", &body(8.0)).unwrap();
    assert!(refusal(&cluster, unsigned.bytes()).contains("MUNGE"));
    let as_query = cluster.seal().sign(Kind::Query, &body(16.0), &[]).unwrap();
    let relabelled = Frame::new(Kind::Delivery, as_query.credential(), as_query.body()).unwrap();
    assert!(refusal(&cluster, relabelled.bytes()).contains("not the one that was signed"));

    let honest = signed_by(&cluster, "slurm", &frame(3200.0));
    assert_eq!(Frame::parse(exchange(&cluster, honest.bytes())).unwrap().kind(), Kind::Answer);
    assert!(refusal(&cluster, honest.bytes()).contains("Replayed"));
    assert_eq!(job.record().text("j"), "3200");
    assert_eq!(status(&cluster)["service"]["requests_refused"], 5);

    // Nor can a user write a record, read the database, or stand in for the service.
    cluster.run("alice", "sacctmgr -i modify job where jobid=1 set SystemComment='cr=99 ra=1 v=1'");
    assert_eq!(job.record().text("j"), "3200");
    assert!(cluster.run("alice", "cat /var/lib/slurm-ratio/ratio.db").err().contains("Permission denied"));
    let ask = br#"{"name":"snapshot","body":{"journal":0,"position":0,"cluster":[0,0,0]},"host":"h"}"#;
    let from_alice = signed_by(&cluster, "alice", &cluster.seal().sign(Kind::Query, ask, &[]).unwrap());
    assert!(refusal(&cluster, from_alice.bytes()).contains("only root and SlurmUser may read the snapshot"));
    let pulse = cluster.seal().sign(Kind::Query, br#"{"name":"pulse","body":{"node":"n1"}}"#, &[]).unwrap();
    assert!(refusal(&cluster, signed_by(&cluster, "alice", &pulse).bytes()).contains("may report for a node"));
    assert!(cluster.run("alice", "sratio serve").err().contains("run the service as SlurmUser"));

    let sees = |user| cluster.run(user, "sratio show 1").succeeded();
    assert!(sees("bob"));
    cluster.run("root", "echo PrivateData=jobs >>../etc/slurmdbd.conf").ok();
    wait_until("alice's job to be hidden from bob", || !sees("bob"));
    assert!(sees("alice") && sees("slurm"));
    cluster.run("root", "sacctmgr -i add coordinator account=physics names=bob").ok();
    cluster.restart("service");
    assert!(sees("bob"));
}

#[test]
fn a_node_keeps_its_receipts_whatever_else_answers_on_the_port() {
    let cluster = with_nodes(&["n1"]).without_service().start();
    let listener = cluster.in_network(|| TcpListener::bind(SERVICE_ADDRESS).unwrap());
    listener.set_nonblocking(true).unwrap();
    let next_caller = || {
        let (mut stream, _) = wait_for("the node to call", || listener.accept().ok());
        let mut bytes = vec![0; Header::BYTES];
        stream.read_exact(&mut bytes).unwrap();
        bytes.resize(Header::parse(bytes.first_chunk().unwrap()).unwrap().frame_bytes(), 0);
        stream.read_exact(&mut bytes[Header::BYTES..]).unwrap();
        (stream, Frame::parse(bytes).unwrap())
    };
    // slurmctld calls too, for its advice.
    let next_request = || iter::repeat_with(next_caller).find(|(_, request)| request.kind() == Kind::Delivery).unwrap();
    let (mut stream, first) = next_request();
    let answer = cluster.seal().sign(Kind::Answer, b"{}", first.credential()).unwrap();
    let replies = [
        signed_by(&cluster, "alice", &answer).into_bytes(),
        b"SRAT\x01\x03\x00\x00\x00\x50\x00\x00".to_vec(),
        b"SRAT\x01\x03\xff\xff\x00\x00\x00\x00".to_vec(),
    ];
    let oldest = |request: &Frame| serde_json::from_slice::<serde_json::Value>(request.body()).unwrap()[0].take();
    for reply in replies {
        stream.write_all(&reply).unwrap();
        let (next, request) = next_request();
        assert_eq!(oldest(&request), oldest(&first));
        stream = next;
    }
}

#[test]
fn slow_idle_and_oversized_clients_starve_nobody() {
    let cluster = with_nodes(&["n1"]).before_daemon("service", CAPS).start();
    let service = cluster.pid("service");
    assert!(refusal(&cluster, b"SRAT\x01\x01\x00\x00\xff\xff\xff\xff").contains("over the limit of 4194304"));
    assert!(refusal(&cluster, b"SRAT\x01\x02\x00\x00\x00\x01\x00\x01").contains("over the limit of 65536"));
    assert!(refusal(&cluster, b"SRAT\x09\x01\x00\x00\x00\x00\x00\x00").contains("version 9"));
    assert!(refusal(&cluster, b"SSH-2.0-client\r\n").contains("does not speak"));
    assert!(exchange(&cluster, b"GET /etc/passwd HTTP/1.1\r\n\r\n").starts_with(b"HTTP/1.1 404"));
    assert!(exchange(&cluster, &[&b"GET /metrics?"[..], &[b'x'; 9000]].concat()).starts_with(b"HTTP/1.1 431"));
    let long = "SRATIO_TAGS=\"ra:0.9 $(head -c 100000 /dev/zero | tr '\\0' ,)cf:2\" sbatch --wrap true";
    assert!(cluster.run("alice", long).stderr.contains("only the first 4096 bytes of SRATIO_TAGS are read"));
    assert_eq!(["ra", "cf"].map(|key| cluster.job("1").record().number(key)), [0.9, 1.0]);
    let deep = cluster.seal().sign(Kind::Query, &[b'['; 60_000], &[]).unwrap();
    assert!(!refusal(&cluster, deep.bytes()).is_empty());

    // 400 MB in requests that never finish, then three times as many idle clients as there is room for.
    let nearly_whole = [&b"SRAT\x01\x01\x00\x00\x00\x40\x00\x00"[..], &vec![b' '; (4 << 20) - 1]].concat();
    let mut clients = cluster.in_network(|| {
        let open = |start: &[u8]| {
            let mut stream = TcpStream::connect(SERVICE_ADDRESS).unwrap();
            let _ = stream.write_all(start);
            stream
        };
        let starts = [&nearly_whole[..]; 100].into_iter().chain([&b""[..], b"SRAT", b"GET /met"].repeat(128));
        starts.map(open).collect::<Vec<_>>()
    });
    let job = cluster.sbatch("", "true");
    assert_eq!(wait_shown(&cluster, &job.id)["attempts"][0]["basis"], "receipts");
    assert!(exchange(&cluster, b"GET /metrics HTTP/1.0\r\n\r\n").starts_with(b"HTTP/1.1 200"));
    assert_eq!(cluster.run("alice", "seq 40 | xargs -P 40 -I . sratio status | grep -c ^Backlog").ok(), "40");

    // The last to come was never displaced, and is dropped when its time is up.
    assert_eq!(clients.pop().unwrap().read(&mut [0]).unwrap_or(0), 0);
    assert!(cluster.is_running("service") && cluster.pid("service") == service);
}
