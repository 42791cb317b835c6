//! GET requests to one BMC. The password goes to that host only, and only over TLS.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::unistd::Uid;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::tls::Tls;
use super::{ROOT, Service};
use crate::config::RedfishSettings;
use crate::domain::text::printable;
use crate::files;
use crate::sensor::source::Failure;
use crate::sensor::sysfs::unreadable;

const MAX_BYTES: u64 = 4 << 20;
/// BMCs lock an account after a few refused logins.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(900);

pub(super) struct Client {
    agent: Agent,
    /// The scheme and host, without a slash at the end.
    base: String,
    authorization: Option<String>,
    /// The last answer that needed the login was good, so one refusal may be a slip of the BMC's.
    was_accepted: Cell<bool>,
}

impl Client {
    pub fn new(settings: &RedfishSettings, timeout: Duration) -> Result<Self, String> {
        let base = base(settings.url.as_deref().unwrap_or_default())?;
        let secure = base.starts_with("https:");
        let authorization = match (&settings.user, &settings.password_file) {
            (None, None) => None,
            (Some(_), Some(_)) if !secure => return Err("a password is sent only to an https:// url".into()),
            (Some(user), Some(path)) => {
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{}", password(path)?))))
            }
            _ => return Err("[sensors.redfish] needs both user and password-file, or neither".into()),
        };
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .accept("application/json")
            .user_agent(concat!("slurm-ratio/", env!("CARGO_PKG_VERSION")))
            .build();
        let tls = Tls(secure.then(|| super::tls::config(settings)).transpose()?);
        let agent = Agent::with_parts(config, ().chain(TcpConnector::default()).chain(tls), DefaultResolver::default());
        Ok(Self { agent, base, authorization, was_accepted: Cell::new(false) })
    }

    fn fetch(&self, path: &str, may_follow: bool) -> Result<Option<Value>, Failure> {
        let path = path.strip_prefix(&self.base).unwrap_or(path);
        // Anything else, put after the host's name, could name another host.
        if !path.starts_with('/') {
            return Ok(None);
        }
        let url = format!("{}{}", self.base, path.split('#').next().unwrap_or(path));
        let failed =
            |cause: &dyn std::fmt::Display| printable(&format!("{url}: {cause}{}", fix_for(&cause.to_string())));
        let mut request = self.agent.get(&url).header("OData-Version", "4.0");
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(|cause| failed(&cause))?;
        let body = response.body_mut().with_config().limit(MAX_BYTES).read_to_vec().map_err(|cause| failed(&cause))?;
        let location = response.headers().get("location").and_then(|location| location.to_str().ok());
        match (response.status().as_u16(), location) {
            (200, _) => {
                // The root alone is open to everyone.
                self.was_accepted.set(self.was_accepted.get() || !ROOT.starts_with(path));
                Ok(Some(serde_json::from_slice(&body).map_err(|cause| failed(&format!("no JSON: {cause}")))?))
            }
            (301 | 302 | 307 | 308, Some(location)) if may_follow => self.fetch(location, false),
            (401, _) => Err(Failure {
                cause: failed(&"the BMC refused the login; check [sensors.redfish] user and password-file"),
                pause: if self.was_accepted.take() { Duration::ZERO } else { PAUSE_AFTER_REFUSAL },
            }),
            (400 | 403..=405 | 410 | 501, _) => Ok(None),
            _ => Err(failed(&response.status()).into()),
        }
    }
}

impl Service for Client {
    fn base(&self) -> &str {
        &self.base
    }

    fn get(&self, path: &str) -> Result<Option<Value>, Failure> {
        self.fetch(path, true)
    }
}

fn fix_for(cause: &str) -> &'static str {
    if cause.contains("UnsupportedCertVersion") {
        "; the BMC's certificate is X.509 version 1, which cannot be checked even if pinned: give it a version 3 one"
    } else if cause.contains("certificate") {
        "; check [sensors.redfish] ca-file or pinned-certificate"
    } else {
        ""
    }
}

/// A bare host name means https, and a path is dropped, since the service's root is fixed.
fn base(url: &str) -> Result<String, String> {
    if url.contains('@') {
        return Err("the Redfish url must not contain a login, which any user could read; use password-file".into());
    }
    let whole = if url.contains("://") { url.trim().to_owned() } else { format!("https://{}", url.trim()) };
    let uri = whole.parse::<Uri>().unwrap_or_default();
    match (uri.scheme_str(), uri.authority()) {
        (Some(scheme @ ("http" | "https")), Some(host)) => Ok(format!("{scheme}://{host}")),
        _ => Err(format!("{url:?} is not a Redfish url, such as https://bmc.example.org")),
    }
}

fn password(path: &Path) -> Result<String, String> {
    let file = path.metadata().map_err(|cause| unreadable(path, &cause))?;
    if file.mode() & 0o077 != 0 || ![0, Uid::effective().as_raw()].contains(&file.uid()) {
        let path = printable(&path.to_string_lossy());
        return Err(format!("users other than root can read or change {path}; run chown root and chmod 600 on it"));
    }
    let text = files::read_text(path, 4096).map_err(|cause| unreadable(path, &cause))?;
    let password = text.lines().next().unwrap_or_default();
    // A garbled one would only earn refusals, and BMCs lock an account after a few.
    if password.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("{} is not UTF-8: save it as UTF-8", printable(&path.to_string_lossy())));
    }
    Ok(password.to_owned())
}
