//! A second listener, with TLS. The first stays plain, for the command line and the local daemon.

use crate::config::Config;
use anyhow::{Context, Result};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    fs, io,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const HANDSHAKE: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 512;

/// A listener with TLS, beside the plain one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tls")]
pub struct Settings {
    pub listen: SocketAddr,
    /// A PEM file with the whole chain.
    certificate: PathBuf,
    /// A PEM file.
    key: PathBuf,
}

pub struct Files([PathBuf; 2]);

impl Settings {
    pub fn files(&self, config: &Config) -> Files {
        Files([&self.certificate, &self.key].map(|path| config.file.resolve(path)))
    }
}

impl Files {
    pub fn load(&self) -> Result<TlsAcceptor> {
        let [certificate, key] = &self.0;
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain =
            chain.with_context(|| format!("cannot read a certificate in {}", certificate.display()))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read a key in {}", key.display()))?;
        #[allow(deprecated, reason = "the workspace builds with ring alone")]
        let server = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        Ok(Arc::new(server.context("the certificate and the key do not belong together")?).into())
    }

    fn changed_at(&self) -> [Option<SystemTime>; 2] {
        self.0.each_ref().map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
    }
}

pub struct Listener {
    tcp: TcpListener,
    files: Files,
    loaded_at: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
    /// Side by side, so that a silent client holds up nobody.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener {
    pub async fn bind(config: &Config, settings: &Settings) -> Result<Self> {
        let files = settings.files(config);
        let loaded_at = files.changed_at();
        let acceptor = files.load().map_err(|error| config.file.error_at(&["tls"], format!("{error:#}")))?;
        let tcp = crate::up::bind(config, &["tls", "listen"], settings.listen).await?;
        Ok(Self { tcp, files, loaded_at, acceptor, handshakes: JoinSet::new() })
    }

    /// A renewed certificate needs no restart.
    fn follow_files(&mut self) {
        let changed_at = self.files.changed_at();
        if std::mem::replace(&mut self.loaded_at, changed_at) != changed_at {
            match self.files.load() {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => tracing::warn!("the earlier certificate stays in use: {error:#}"),
            }
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, from) = axum::serve::Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    self.follow_files();
                    let handshake = tokio::time::timeout(HANDSHAKE, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, from)) });
                }
                Some(ended) = self.handshakes.join_next() => if let Ok(Some(connection)) = ended {
                    return connection;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
