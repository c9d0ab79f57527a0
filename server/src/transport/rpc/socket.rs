//! JSON-RPC on a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use api::{Code, MAX_BODY_BYTES, Result};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use futures_util::io::{BufReader, BufWriter};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use jsonrpsee::types::error::OVERSIZED_REQUEST_CODE;
use serde_json::json;
use soketto::connection::Error;
use soketto::handshake::http::{Server, is_upgrade_request};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use super::dispatch::{Connection, Reply};
use super::errors;
use super::message::Message;
use super::methods::{CLOSED, EVENT};
use super::places::{Place, Places};
use crate::feed::Subscription;
use crate::transport::request;

type Stream = BufReader<BufWriter<Compat<TokioIo<Upgraded>>>>;

/// A message to send, and what it holds a place in until then.
struct Outgoing {
    text: Box<dyn AsRef<str> + Send + Sync>,
    _place: Option<Place>,
}

/// The way to the socket, for the tasks that answer its messages.
#[derive(Clone)]
struct Outbox {
    queue: mpsc::UnboundedSender<Outgoing>,
    places: Places,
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
    let places = Places::new();
    let outbox = Outbox { queue, places: places.clone() };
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
        _ = write(sender, outgoing, heartbeat, &places) => {}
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
    places: &Places,
) -> Result<(), Error> {
    let mut pings = interval_at(Instant::now() + heartbeat, heartbeat);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let message_or_ping = tokio::select! {
            next = outgoing.recv() => match next {
                Some(message) => Some(message),
                None => return sender.close().await,
            },
            _ = pings.tick() => None,
        };
        let send = async {
            match &message_or_ping {
                Some(message) => sender.send_text((*message.text).as_ref()).await?,
                None => sender.send_ping([].as_slice().try_into().expect("a ping may be empty")).await?,
            }
            if outgoing.is_empty() { sender.flush().await } else { Ok(()) }
        };
        tokio::select! {
            biased;
            sent = send => sent?,
            () = places.in_the_way() => {
                tracing::warn!("closed a socket that was too slow for its large events");
                return Err(Error::Closed);
            }
        }
    }
}

impl Outbox {
    /// Ends early when the socket is gone.
    async fn send(&self, Reply { response, events }: Reply) -> Option<()> {
        self.queue.send(Outgoing { text: Box::new(response?), _place: None }).ok()?;
        let mut events = events?;
        let (subscription, sink) = events.accepted.recv().await?;
        let id = json!(sink.subscription_id()).to_string();
        tokio::select! {
            ended = self.forward(subscription, &id) => ended,
            () = sink.closed() => None,
        }
    }

    /// `id` is the subscription's, as JSON.
    async fn forward(&self, mut subscription: Subscription, id: &str) -> Option<()> {
        let notify = |method: &str, result: &str, place: Option<Place>| {
            let params = format_args!(r#"{{"subscription":{id},"result":{result}}}"#);
            let text = format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#);
            self.queue.send(Outgoing { text: Box::new(text), _place: place }).ok()
        };
        while let Some((id, bytes)) = subscription.peek().await.map(|frame| (frame.id, frame.sse().len())) {
            let place = self.places.take(bytes).await?;
            // A sweep may have taken the frame meanwhile. A stored event is found again, and a delta is not.
            let frame = match id {
                Some(_) => subscription.peek().await,
                None => subscription.peek().now_or_never().flatten(),
            };
            if let Some(frame) = frame.filter(|frame| frame.sse().len() <= bytes) {
                notify(EVENT, frame.json(), Some(place))?;
                subscription.pass(&frame);
            }
        }
        notify(CLOSED, "{}", None)
    }
}
