//! HTTPS, against a server whose certificate the test makes.

use crate::world::{Rules, broker, get};
use std::process::Stdio;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

#[tokio::test]
#[ignore = "needs openssl"]
async fn https_works_only_with_a_certificate_for_the_name() {
    // This test runs itself again, with the certificate as its only trusted one.
    if let Ok(address) = std::env::var("TLS_SERVER") {
        let port = address.rsplit(':').next().unwrap();
        let (broker, rules) = (broker(), Rules::default());
        let fetch =
            |name: &str| broker.fetch(&rules, get(format!("https://{name}:{port}/"), Some("tracker")));
        assert_eq!(fetch("tracker.test").await.unwrap().status, 200);
        let error = fetch("other.test").await.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{error}");
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=tracker.test -addext subjectAltName=DNS:tracker.test -addext basicConstraints=CA:FALSE \
        && exec openssl s_server -www -key key -cert cert -accept 127.0.0.1:0";
    let mut server = Command::new("sh")
        .args(["-c", line])
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = loop {
        if let Some(address) = lines.next_line().await.unwrap().unwrap().strip_prefix("ACCEPT ") {
            break address.to_owned();
        }
    };
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "https_works_only"])
        .env_clear()
        .env("TLS_SERVER", address)
        .env("SSL_CERT_FILE", folder.path().join("cert"))
        .output()
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
