//! A Redfish service on loopback, over HTTP or HTTPS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Bmc {
    pub url: String,
    /// The head of each request.
    pub requests: Arc<Mutex<Vec<String>>>,
}

/// From a path, without a slash at its end, to the status line with any headers, and the body.
type Answer = dyn Fn(&str) -> (String, String) + Send + Sync;

impl Bmc {
    /// Serves `resources`; with `keys`, a folder that [`make_certificates`] has filled, over TLS.
    pub fn serving(keys: Option<&Path>, resources: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self::answering(keys, move |path| {
            resources(path).map_or(("404 Not Found".into(), String::new()), |body| ("200 OK".into(), body))
        })
    }

    pub fn answering(keys: Option<&Path>, answer: impl Fn(&str) -> (String, String) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http{}://{}", if keys.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let (tls, answer) = (keys.map(tls), Arc::new(answer));
        let requests = Arc::<Mutex<_>>::default();
        let log = Arc::clone(&requests);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tls, answer, log) = (tls.clone(), Arc::clone(&answer), Arc::clone(&log));
                thread::spawn(move || match tls {
                    Some(tls) => talk(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket), &*answer, &log),
                    None => talk(socket, &*answer, &log),
                });
            }
        });
        Self { url, requests }
    }
}

fn talk(stream: impl Read + Write, answer: &Answer, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        log.lock().unwrap().push(head.clone());
        let (status, body) = answer(head.split(' ').nth(1).unwrap().trim_end_matches('/'));
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}

#[allow(deprecated, reason = "the product has only this provider")]
fn tls(keys: &Path) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_file(keys.join("bmc.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(keys.join("bmc.key")).unwrap();
    // Unchecked, so that it can show a certificate that rustls would refuse.
    let key = CertifiedKey::new(vec![certificate], rustls::crypto::ring::sign::any_supported_type(&key).unwrap());
    ServerConfig::builder().with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(key))).into()
}

/// Leaves ca.pem, bmc.pem (signed by it, for 127.0.0.1) and the unrelated other.pem in `keys`.
pub fn make_certificates(keys: &Path) {
    let signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, options) in [("ca", ""), ("other", ""), ("bmc", signed)] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        let output = Command::new("openssl").args(line.split_whitespace()).current_dir(keys).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

/// The links that lead to one chassis with a Power resource.
pub fn around_power(power: String) -> impl Fn(&str) -> Option<String> + Send + Sync + Clone {
    move |path| match path {
        "/redfish/v1" => Some(r#"{"Chassis": {"@odata.id": "/c"}}"#.into()),
        "/c" => Some(r#"{"Members": [{"@odata.id": "/c/1"}]}"#.into()),
        "/c/1" => Some(r#"{"ChassisType": "RackMount", "Power": {"@odata.id": "/c/1/Power"}}"#.into()),
        "/c/1/Power" => Some(power.clone()),
        _ => None,
    }
}
