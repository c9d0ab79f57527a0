//! JSON-RPC on a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use api::{Code, MAX_BODY_BYTES, Result};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::io::{BufReader, BufWriter};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use jsonrpsee::types::error::OVERSIZED_REQUEST_CODE;
use soketto::connection::Error;
use soketto::handshake::http::{Server, is_upgrade_request};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use super::dispatch::{Connection, Reply};
use super::errors;
use super::message::Message;
use crate::transport::request;

/// Events that wait for a slow socket. Beyond them, a subscription falls back to reading the database.
const EVENT_QUEUE: usize = 16;

type Stream = BufReader<BufWriter<Compat<TokioIo<Upgraded>>>>;

/// A message to send, and what it holds a place in until then.
struct Outgoing {
    text: Box<dyn AsRef<str> + Send + Sync>,
    _place: Option<OwnedSemaphorePermit>,
}

/// The way to the socket, for the tasks that answer its messages.
#[derive(Clone)]
struct Outbox {
    queue: mpsc::UnboundedSender<Outgoing>,
    event_places: Arc<Semaphore>,
}

/// Answers the handshake, and serves the socket on a task of its own.
pub fn open(connection: Connection, request: Request, heartbeat: Duration) -> Result<Response> {
    let mut server = Server::new();
    let accepted = is_upgrade_request(&request).then(|| server.receive_request(&request).ok()).flatten();
    let response = accepted
        .ok_or_else(|| Code::InvalidRequest.because("this is no WebSocket handshake; open a WebSocket, or POST"))?;
    let upgrade = hyper::upgrade::on(request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrade.await else { return };
        let mut builder = server.into_builder(BufReader::new(BufWriter::new(TokioIo::new(upgraded).compat())));
        builder.set_max_message_size(MAX_BODY_BYTES);
        serve(Arc::new(connection), builder.finish(), heartbeat).await;
    });
    Ok(response.map(|()| Body::empty()))
}

async fn serve(
    connection: Arc<Connection>,
    (sender, receiver): (soketto::Sender<Stream>, soketto::Receiver<Stream>),
    heartbeat: Duration,
) {
    let (queue, outgoing) = mpsc::unbounded_channel();
    let outbox = Outbox { queue, event_places: Arc::new(Semaphore::new(EVENT_QUEUE)) };
    let reading = async {
        tokio::select! {
            () = read(&connection, receiver, outbox) => return,
            () = connection.peer.caller.revoked() => {}
        }
        // The calls in flight are refused now, and the socket is closed after the last of their responses.
        std::future::pending().await
    };
    tokio::select! {
        () = reading => {}
        _ = write(sender, outgoing, heartbeat) => {}
    }
}

/// Returns when the client has gone. One that does not take its responses is not listened to until it does.
async fn read(connection: &Arc<Connection>, mut receiver: soketto::Receiver<Stream>, outbox: Outbox) {
    loop {
        connection.backlog.room().await;
        let mut bytes = Vec::new();
        let message = match receiver.receive_data(&mut bytes).await {
            Ok(_) => match request::utf8(bytes) {
                Ok(text) => Message::read(&text),
                Err(error) => Message::refused(errors::unreadable(&error)),
            },
            Err(Error::MessageTooLarge { .. }) => {
                let detail = format!("the message is over the limit of {} MiB; send less", MAX_BODY_BYTES >> 20);
                Message::refused(errors::numbered(OVERSIZED_REQUEST_CODE, &Code::TooLarge.because(detail)))
            }
            Err(_) => return,
        };
        let (connection, outbox) = (connection.clone(), outbox.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = async { outbox.send(connection.answer(message).await).await } => {}
                () = outbox.queue.closed() => {}
            }
        });
        // One read may bring thousands of messages.
        tokio::task::yield_now().await;
    }
}

/// Pings keep proxies from closing a quiet socket. A client that is too busy to answer them may stay.
async fn write(
    mut sender: soketto::Sender<Stream>,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    heartbeat: Duration,
) -> Result<(), Error> {
    let mut pings = interval_at(Instant::now() + heartbeat, heartbeat);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            next = outgoing.recv() => match next {
                Some(message) => sender.send_text((*message.text).as_ref()).await?,
                None => return sender.close().await,
            },
            _ = pings.tick() => sender.send_ping([].as_slice().try_into().expect("a ping may be empty")).await?,
        }
        if outgoing.is_empty() {
            sender.flush().await?;
        }
    }
}

impl Outbox {
    /// Ends early when the socket is gone.
    async fn send(&self, Reply { response, events }: Reply) -> Option<()> {
        self.queue.send(Outgoing { text: Box::new(response?), _place: None }).ok()?;
        let mut events = events?;
        while let Some(event) = events.recv().await {
            let place = self.event_places.clone().acquire_owned().await.ok()?;
            self.queue.send(Outgoing { text: Box::new(Box::<str>::from(event)), _place: Some(place) }).ok()?;
        }
        Some(())
    }
}
