//! From a URL to a way of connecting. What leaves the machine is encrypted, unless the URL says otherwise.

use super::{PATIENCE, failure};
use crate::{Error, Result};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use std::{net::IpAddr, time::Duration};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        // Other forms' errors would quote the password.
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(Error::backend("expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE"));
        } else if url.contains("sslrootcert=") {
            return Err(Error::backend(
                "name the server's authority in SSL_CERT_FILE, in place of `sslrootcert`",
            ));
        }
        // `require` verifies in full here.
        let url = url
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url.parse().map_err(failure)?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_near = config.get_hosts().iter().all(is_this_machine)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            config.ssl_mode(if is_near { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let probe = Duration::from_secs(3);
        config.application_name("reeve").connect_timeout(probe).tcp_user_timeout(PATIENCE);
        config.keepalives_idle(probe).keepalives_interval(probe);

        #[allow(deprecated, reason = "the workspace builds with ring alone")]
        let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().map_err(Error::backend)?;
        let tls = match config.get_ssl_mode() {
            // A small container has no roots to load.
            SslMode::Disable => tls.with_root_certificates(RootCertStore::empty()),
            _ => tls.with_platform_verifier().map_err(Error::backend)?,
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls.with_no_client_auth()) })
    }
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}
