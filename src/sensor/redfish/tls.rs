//! TLS to a BMC, which is trusted through a CA or by its very certificate. It is never unchecked.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::config::RedfishSettings;
use crate::files;
use crate::sensor::sysfs::unreadable;

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

pub(super) fn config(settings: &RedfishSettings) -> Result<Arc<ClientConfig>, String> {
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange, which BMCs do not offer")]
    let provider = crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|cause| cause.to_string())?;
    let builder = if let Some(path) = &settings.pinned_certificate {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Pin { pinned: certificates(path)?, algorithms }))
    } else {
        let system = SYSTEM_BUNDLES.into_iter().map(Path::new).find(|bundle| bundle.exists());
        let path =
            settings.ca_file.as_deref().or(system).ok_or("set [sensors.redfish] ca-file or pinned-certificate")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(path)?);
        builder.with_root_certificates(roots)
    };
    Ok(builder.with_no_client_auth().into())
}

/// PEM, or a single certificate in DER as browsers export it.
fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    const LIMIT: u64 = 8 << 20;
    let bytes = files::read_limited(path, LIMIT).map_err(|cause| unreadable(path, &cause))?;
    if let [0x30, 0x81..=0x83, ..] = bytes[..] {
        return Ok(vec![bytes.into()]);
    }
    let text = files::read_text(path, LIMIT).map_err(|cause| unreadable(path, &cause))?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
    if found.is_empty() { Err(format!("{} holds no certificate", path.display())) } else { Ok(found) }
}

/// A BMC's own certificate seldom has the right name or dates, and a pin needs neither.
#[derive(Debug)]
struct Pin {
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let pinned = self.pinned.contains(shown).then(ServerCertVerified::assertion);
        pinned.ok_or_else(|| rustls::Error::General("the BMC's certificate is not the pinned one".into()))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// ureq's own connector takes no verifier. None leaves the connection plain.
#[derive(Debug)]
pub(super) struct Tls(pub Option<Arc<ClientConfig>>);

impl<Plain: Transport> Connector<Plain> for Tls {
    type Out = Either<Plain, Session>;

    fn connect(&self, to: &ConnectionDetails, plain: Option<Plain>) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        let Some(config) = self.0.clone() else { return Ok(Some(Either::A(plain))) };
        let host = to.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| ureq::Error::HostNotFound)?;
        let socket = TransportAdapter::new(plain.boxed(), to.current_time.clone());
        // The handshake happens with the first request, under its time-out.
        let stream = StreamOwned::new(ClientConnection::new(config, name)?, socket);
        let buffers = LazyBuffers::new(to.config.input_buffer_size(), to.config.output_buffer_size());
        Ok(Some(Either::B(Session { stream, buffers })))
    }
}

pub(super) struct Session {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a TLS session")
    }
}

impl Transport for Session {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, length: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..length]).and_then(|()| self.stream.flush())?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let length = match self.stream.read(self.buffers.input_append_buf()) {
            // Many BMCs hang up without a farewell. A body that was cut short is no JSON.
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => 0,
            read => read?,
        };
        self.buffers.input_appended(length);
        Ok(length != 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
