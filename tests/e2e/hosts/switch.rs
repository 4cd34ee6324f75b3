//! A TCP proxy whose connections can be cut. With several targets it is a load balancer.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

pub struct Switch {
    pub port: u16,
    connections: Arc<Mutex<JoinSet<Option<()>>>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Switch {
    pub async fn to(mut ports: Vec<u16>) -> Self {
        let (listener, connections) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<JoinSet<_>>>::default());
        let (port, all) = (listener.local_addr().unwrap().port(), connections.clone());
        let accepting = tokio::spawn(async move {
            loop {
                let client = listener.accept().await.unwrap().0;
                ports.rotate_left(1);
                all.lock().unwrap().spawn(forward(client, ports.clone()));
            }
        });
        Self { port, connections, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn cut(&self) {
        *self.connections.lock().unwrap() = JoinSet::new();
    }
}

async fn forward(mut client: TcpStream, ports: Vec<u16>) -> Option<()> {
    for port in &ports {
        if ports.len() == 1
            || tokio::time::timeout(Duration::from_secs(2), is_ready(*port)).await == Ok(Some(true))
        {
            let mut server = TcpStream::connect(("127.0.0.1", *port)).await.ok()?;
            client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
            return copy_bidirectional(&mut client, &mut server).await.ok().map(drop);
        }
    }
    None
}

pub async fn is_ready(port: u16) -> Option<bool> {
    let (mut server, mut start) = (TcpStream::connect(("127.0.0.1", port)).await.ok()?, [0; 12]);
    server.write_all(b"GET /healthz HTTP/1.1\r\nhost: reeve\r\n\r\n").await.ok()?;
    server.read_exact(&mut start).await.ok()?;
    Some(start.ends_with(b"200"))
}
