//! The host's name, which need not be the node's.

pub(super) fn short_host_name() -> String {
    short(&host_name()).into()
}

pub(super) fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn short(host: &str) -> &str {
    host.split('.').next().unwrap_or_default()
}
