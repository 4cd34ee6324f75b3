//! The addresses at which programs reach the broker, and what each of them stands for.

use super::{
    Broker, BrokerError, Gate, Server, normal,
    server::{Handler, Port},
};
use hyper::{HeaderMap, Uri};
use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
};
use subtle::ConstantTimeEq;
use url::Url;

/// On a task's private loopback. It is below the ephemeral range and is no common server's.
const PORT: u16 = 27_340;
const DUMMY_TOKEN: &str = "reeve-adds-the-real-token";
pub(super) const TOKEN_HEADER: &str = "reeve-relay-token";

/// What a command is told about. The gate still judges each request.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Each credential's origin, by name.
    pub credentials: BTreeMap<String, Url>,
    /// Origins on the device's own loopback, which programs do not ask a proxy for. Each plain
    /// HTTP one appears at the same port of the command's loopback.
    pub loopback: Vec<Url>,
}

/// A remote URL's stand-in on the device's loopback, for a program that the daemon itself runs.
pub struct Relay {
    pub url: Url,
    /// `Name: value`. Requests without it are refused, so keep it out of command lines.
    pub header: String,
    _server: Server,
}

pub(super) enum Entrance {
    /// A forward proxy, with a base URL for each credential.
    Command(BTreeMap<String, Url>),
    /// Stands for one origin.
    Mirror(Url),
    Relay {
        origin: Url,
        credential: Option<String>,
        token: String,
    },
}

pub(super) struct Destination<'a> {
    pub url: Url,
    pub credential: Option<&'a str>,
    /// The path at which the caller sees the origin's root, unless it uses the real URL.
    pub base: Option<String>,
}

impl Routes {
    /// The ports that the sandbox must listen on, in the order that [`Broker::serve_command`] expects.
    pub fn ports(&self) -> Vec<u16> {
        std::iter::once(PORT).chain(self.mirrors().into_keys()).collect()
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        let proxy = format!("http://127.0.0.1:{PORT}");
        let mut env = BTreeMap::new();
        for (name, value) in
            [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", "localhost,127.0.0.1,::1")]
        {
            env.extend([name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())));
        }
        // These programs ignore the variables above, or must be told to heed them.
        env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        env.extend(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name.into(), proxy.clone())));
        env.insert("JAVA_TOOL_OPTIONS".into(), java_options());
        for name in self.credentials.keys() {
            let suffix = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            env.insert(format!("REEVE_URL_{suffix}"), format!("{proxy}{}", base_path(name)));
            env.insert(format!("REEVE_TOKEN_{suffix}"), DUMMY_TOKEN.into());
        }
        env
    }

    fn mirrors(&self) -> BTreeMap<u16, &Url> {
        let plain = self.loopback.iter().filter(|origin| origin.scheme() == "http");
        let ports = plain.filter_map(|origin| Some((origin.port_or_known_default()?, origin)));
        ports.filter(|(port, _)| ![0, PORT].contains(port)).collect()
    }
}

impl Broker {
    /// `listeners` are the command's, one for each of [`Routes::ports`].
    pub fn serve_command(
        &self,
        gate: Arc<dyn Gate>,
        routes: Routes,
        listeners: Vec<reeve_sandbox::Listener>,
    ) -> io::Result<Server> {
        let mirrors = routes.mirrors().into_values().cloned().map(Entrance::Mirror);
        let entrances = std::iter::once(Entrance::Command(routes.credentials.clone())).chain(mirrors);
        let handlers =
            entrances.map(|entrance| Handler { broker: self.clone(), gate: gate.clone(), entrance });
        Server::start(listeners.into_iter().map(Port::Command).zip(handlers))
    }

    /// It serves until the relay is dropped.
    pub fn relay(&self, gate: Arc<dyn Gate>, credential: Option<&str>, remote: &Url) -> io::Result<Relay> {
        let origin = normal::url(remote.as_str()).map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = Url::parse(&format!("http://{}{}", listener.local_addr()?, origin.path()))
            .map_err(io::Error::other)?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let token = data_encoding::HEXLOWER.encode(&random);
        let header = format!("{TOKEN_HEADER}: {token}");
        let entrance = Entrance::Relay { origin, credential: credential.map(Into::into), token };
        listener.set_nonblocking(true)?;
        let port = Port::Device(tokio::net::TcpListener::from_std(listener)?);
        let server = Server::start([(port, Handler { broker: self.clone(), gate, entrance })])?;
        Ok(Relay { url, header, _server: server })
    }
}

impl Entrance {
    pub fn destination(&self, uri: &Uri, headers: &HeaderMap) -> Result<Destination<'_>, BrokerError> {
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        // The slash keeps the rest from being read as part of the host.
        let at = |origin: &Url, rest: &str| {
            normal::url(&format!(
                "{}/{}",
                origin.origin().ascii_serialization(),
                rest.strip_prefix('/').unwrap_or(rest)
            ))
        };
        match self {
            Self::Relay { origin, credential, token } => {
                let shown = headers.get(TOKEN_HEADER).map_or(&[][..], |value| value.as_bytes());
                if !bool::from(shown.ct_eq(token.as_bytes())) {
                    return Err(BrokerError::Denied("this port serves only the daemon".into()));
                }
                Ok(Destination {
                    url: at(origin, target)?,
                    credential: credential.as_deref(),
                    base: Some(String::new()),
                })
            }
            Self::Mirror(origin) => {
                Ok(Destination { url: at(origin, target)?, credential: None, base: None })
            }
            // A program that ignores `no_proxy` asks the proxy for a base URL too.
            Self::Command(_) if uri.authority().is_some_and(|host| *host != *format!("127.0.0.1:{PORT}")) => {
                Ok(Destination { url: normal::url(&uri.to_string())?, credential: None, base: None })
            }
            Self::Command(credentials) => {
                for (name, origin) in credentials {
                    let base = base_path(name);
                    if let Some(rest) = target.strip_prefix(&base)
                        && (rest.is_empty() || rest.starts_with(['/', '?']))
                    {
                        return Ok(Destination {
                            url: at(origin, rest)?,
                            credential: Some(name),
                            base: Some(base),
                        });
                    }
                }
                Err(BrokerError::Invalid(
                    "no credential has this base URL; see the REEVE_URL_ variables".into(),
                ))
            }
        }
    }
}

/// For the JVM and Gradle. The last two have Maven 3.9 and Maven 4 use the others.
fn java_options() -> String {
    format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={PORT} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={PORT} \
         -Dhttp.nonProxyHosts=localhost|127.*|[::1] -Daether.connector.http.useSystemProperties=true \
         -Daether.transport.apache.useSystemProperties=true"
    )
}

fn base_path(credential: &str) -> String {
    let name: String = url::form_urlencoded::byte_serialize(credential.as_bytes()).collect();
    format!("/credential/{name}")
}
