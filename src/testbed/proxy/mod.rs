//! Proxies on loopback that stand between a member and its initiator.

mod connect;
mod fault;
mod relay;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use connect::ConnectProxy;
pub use fault::{Answer, Fault};
pub use relay::FaultProxy;

/// A loopback server that ends, with all its connections, when it is dropped.
pub(super) struct Listener {
    pub address: SocketAddr,
    _running: DropGuard,
}

impl Listener {
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let stop = CancellationToken::new();
        let running = Self { address: listener.local_addr()?, _running: stop.clone().drop_guard() };
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    let _ = stream.set_nodelay(true);
                    tokio::spawn(stop.clone().run_until_cancelled_owned(serve(stream)));
                }
                tokio::task::yield_now().await;
            }
        }));
        Ok(running)
    }
}
