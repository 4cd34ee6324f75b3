//! TLS on the way in, proxies and private authorities on the way out, and the last request.

use super::*;
use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Only the proxy knows where it is.
pub const NAME: &str = "reeve.invalid";

/// Writes `ca.pem`, and `server.pem` and `server.key` for [`NAME`].
pub fn certify(world: &World) {
    let line = format!(
        "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN={NAME} -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE"
    );
    printed(
        std::process::Command::new("sh").args(["-ec", &line]).current_dir(world.path("")).output().unwrap(),
    )
    .unwrap();
}

/// With a listener for TLS, whose address it gives.
async fn behind_tls() -> (World, SocketAddr) {
    warm_cache().await;
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let config = format!("[tls]\nlisten = '{address}'\ncertificate = 'server.pem'\nkey = 'server.key'");
    let mut world = World::prepare(Setup { config, ..no_local_device() }, async |_| Default::default()).await;
    world.write("reeve.toml", &format!("public_url = 'https://{NAME}'\n{}", world.read("reeve.toml")));
    has(world.try_cli(&["up"]).await.unwrap_err(), "server.pem");
    certify(&world);
    world.up().await;
    (world, address)
}

/// Takes `CONNECT` for [`NAME`] alone, and notes each.
async fn proxy(to: SocketAddr) -> (String, Arc<Mutex<usize>>) {
    let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(0)));
    let (url, counted) = (format!("http://{}", listener.local_addr().unwrap()), tunnels.clone());
    tokio::spawn(async move {
        loop {
            let (mut client, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            assert!(head.starts_with(&format!("CONNECT {NAME}:443 ")), "{head}");
            *counted.lock().unwrap() += 1;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(to).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, tunnels)
}

#[tokio::test]
async fn tls_serves_past_a_silent_client_and_takes_a_renewed_certificate() {
    let (world, address) = behind_tls().await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let trusting = || {
        let authority = reqwest::Certificate::from_pem(world.read("ca.pem").as_bytes()).unwrap();
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([authority])
            .resolve(NAME, address)
            .build()
            .unwrap()
    };
    let url = format!("https://{NAME}:{}", address.port());
    let link = world.cli(&["login"]).await;
    let code = link.trim().strip_prefix(&format!("https://{NAME}/#code=")).unwrap();
    let signed_in =
        trusting().post(format!("{url}/api/v1/sign-in")).json(&json!({ "code": code })).send().await.unwrap();
    has(signed_in.headers()["set-cookie"].to_str().unwrap(), "Secure");

    certify(&world);
    let metrics = || trusting().get(format!("{url}/metrics"));
    assert_eq!(metrics().send().await.unwrap().status(), 401);
    assert_eq!(metrics().bearer_auth(world.read("data/api.token")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn the_command_line_and_a_daemon_go_through_a_proxy_and_trust_a_private_authority() {
    let (world, address) = behind_tls().await;
    let (proxy, tunnels) = proxy(address).await;
    let remote = |authority: &str| {
        let mut command = world.bare_command();
        command.env("HTTPS_PROXY", &proxy).env("SSL_CERT_FILE", world.path(authority));
        command.env("REEVE_URL", format!("https://{NAME}")).env("REEVE_TOKEN", world.read("data/api.token"));
        command
    };
    let trusted = world.read("ca.pem");
    world.write("trusted.pem", &trusted);
    has(printed(remote("trusted.pem").arg("status").output().await.unwrap()).unwrap(), "Channel github");
    assert_eq!(*tunnels.lock().unwrap(), 1);

    world.write_policy("laptop.toml", POLICY);
    let (_, invited) =
        world.post("invitations", json!({ "url": format!("https://{NAME}"), "shared": true })).await;
    let mut join = remote("trusted.pem");
    join.args(["daemon", "join", "--dir", "laptop", invited["invitation"].as_str().unwrap()]);
    printed(join.output().await.unwrap()).unwrap();
    let _daemon = remote("trusted.pem")
        .args(["daemon", "run", "--dir", "laptop", "--policy", "laptop.toml"])
        .spawn()
        .unwrap();
    world.find("devices", |device| device["state"] == "online").await;

    certify(&world);
    has(printed(remote("trusted.pem").arg("status").output().await.unwrap()).unwrap_err(), "certificate");
}

#[tokio::test]
async fn a_request_in_flight_is_answered_before_the_host_ends() {
    let mut world = World::obedient(no_local_device()).await;
    let (address, token) = (world.url.replace("http://", ""), world.read("data/api.token"));
    let _events =
        world.http.get(format!("{}/api/v1/events", world.url)).bearer_auth(&token).send().await.unwrap();
    let (mut socket, body) =
        (BufReader::new(TcpStream::connect(&address).await.unwrap()), r#"{"text":"last words"}"#);
    let head = format!(
        "POST /api/v1/chat HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    socket.read_line(&mut String::new()).await.unwrap();
    let finishing = async {
        until("it takes no more connections", async || TcpStream::connect(&address).await.err()).await;
        let mut answer = String::new();
        socket.write_all(body.as_bytes()).await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        answer
    };
    has(tokio::join!(finishing, world.stop()).0, "200 OK");
    world.up().await;
    assert_eq!(world.list("triggers").await[0]["text"], "last words");
}
