//! Carrying out the calls of one POST or one socket, side by side.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use api::{Code, text};
use futures_util::future::join_all;
use jsonrpsee::server::{
    BoundedSubscriptions, ConnectionId, Extensions, MethodCallback, MethodResponse, MethodSink,
    RandomIntegerIdProvider, SubscriptionState,
};
use jsonrpsee::types::error::{
    CALL_EXECUTION_FAILED_CODE, INVALID_PARAMS_CODE, INVALID_REQUEST_CODE, METHOD_NOT_FOUND_CODE,
    TOO_MANY_SUBSCRIPTIONS_CODE,
};
use jsonrpsee::types::{Id, Params, SubscriptionId};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, mpsc};

use super::backlog::{Backlog, MAX_BACKLOG_BYTES, Unsent};
use super::errors;
use super::message::{self, Call, Entry, Message};
use super::methods::{Accepted, Methods};
use super::peer::Peer;
use crate::transport::observe::{Record, UNKNOWN, Via};

/// The most calls in flight on one socket.
const MAX_CALLS: usize = 10_000;
const MAX_SUBSCRIPTIONS: u32 = 1024;
/// The backlog bounds responses, so jsonrpsee need not.
const ANY_LENGTH: usize = usize::MAX;

pub struct Connection {
    pub peer: Arc<Peer>,
    pub backlog: Backlog,
    /// Keeps one socket from ending another's subscription.
    id: ConnectionId,
    methods: Arc<Methods>,
    calls: Semaphore,
    subscriptions: BoundedSubscriptions,
}

#[derive(Default)]
pub struct Reply {
    /// `None` when the message held only notifications.
    pub response: Option<Unsent>,
    /// The notifications that follow the response, if it is that of a subscription.
    pub events: Option<Events>,
}

pub struct Events {
    pub accepted: mpsc::Receiver<Accepted>,
    /// jsonrpsee takes a subscription for ended once this is gone.
    _sunk: mpsc::Receiver<Box<RawValue>>,
}

/// An error, and the number that JSON-RPC has for it.
type Refusal = (i32, api::Error);

impl Connection {
    pub fn new(methods: Arc<Methods>, peer: Peer) -> Self {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        Self {
            peer: Arc::new(peer),
            backlog: Backlog::default(),
            id: OPENED.fetch_add(1, Relaxed).into(),
            methods,
            calls: Semaphore::new(MAX_CALLS),
            subscriptions: BoundedSubscriptions::new(MAX_SUBSCRIPTIONS),
        }
    }

    pub async fn answer(&self, message: Message) -> Reply {
        let entries = match message {
            Message::One(entry) => return self.entry(entry, false).await,
            Message::Batch(entries) => entries,
        };
        let replies = join_all(entries.into_iter().map(|entry| self.entry(entry, true))).await;
        let responses: Vec<&str> = replies.iter().filter_map(|reply| Some(reply.response.as_ref()?.as_ref())).collect();
        let response = (!responses.is_empty()).then(|| self.backlog.add(["[", &responses.join(","), "]"].concat()));
        Reply { response, events: None }
    }

    async fn entry(&self, entry: Entry, in_batch: bool) -> Reply {
        let Call { id, method, params } = match entry {
            Ok(call) => call,
            Err(response) => return Reply { response: Some(self.backlog.add(response)), events: None },
        };
        let outcome = self.call(&method, params, id.is_some(), in_batch).await.map_err(|(number, error)| {
            let method = self.methods.callbacks.method_with_name(&method).map_or(UNKNOWN, |(name, _)| name);
            Record::new(Via::Rpc, method.into(), self.peer.span.clone()).status = error.status;
            errors::numbered(number, &error)
        });
        let Some(id) = id else { return Reply::default() };
        let (response, events) = match outcome {
            Ok((response, None)) if response.is_success() && self.backlog.is_full() => {
                let (number, error) = backlog_is_full("the call was carried out, but its result is left out");
                (message::failure(&id, &errors::numbered(number, &error)), None)
            }
            Ok((response, events)) => (message::with_id(&id, response.as_json()), events),
            Err(error) => (message::failure(&id, &error), None),
        };
        Reply { response: Some(self.backlog.add(response)), events }
    }

    async fn call(
        &self,
        method: &str,
        params: Params<'static>,
        has_id: bool,
        in_batch: bool,
    ) -> Result<(MethodResponse, Option<Events>), Refusal> {
        let _place = self.calls.try_acquire().map_err(|_| {
            let detail = format!("this socket has {MAX_CALLS} calls in flight; wait for one, or open another");
            (CALL_EXECUTION_FAILED_CODE, Code::QueueFull.because(detail))
        })?;
        let invalid = |number, detail: &str| (number, Code::InvalidRequest.because(detail));
        match self.methods.callbacks.method(method) {
            None | Some(MethodCallback::Sync(_)) => {
                let detail = format!("there is no method `{}`; `/docs` lists them", text::one_line(method, 100));
                Err((METHOD_NOT_FOUND_CODE, Code::NotFound.because(detail)))
            }
            Some(MethodCallback::Async(_)) if in_batch && self.peer.idempotency_key.is_some() => {
                let detail = "one `Idempotency-Key` cannot stand for a batch; give each call an `idempotency_key`";
                Err(invalid(INVALID_REQUEST_CODE, detail))
            }
            Some(MethodCallback::Async(operation)) => tokio::select! {
                biased;
                () = self.backlog.full(), if self.methods.reads.contains(method) => {
                    Err(backlog_is_full("the call was given up"))
                }
                response = operation(Id::Null, params, self.id, ANY_LENGTH, self.extensions()) => Ok((response, None)),
            },
            Some(_) if !self.peer.is_socket => {
                Err(invalid(METHOD_NOT_FOUND_CODE, "subscriptions need a WebSocket; over HTTP, use `GET /v1/events`"))
            }
            Some(MethodCallback::Subscription(_)) if in_batch || !has_id => {
                Err(invalid(INVALID_REQUEST_CODE, "subscribe with an `id`, outside a batch"))
            }
            Some(MethodCallback::Subscription(subscribe)) => {
                let subscription_permit = self.subscriptions.acquire().ok_or_else(|| {
                    let detail = format!("this socket has {MAX_SUBSCRIPTIONS} subscriptions; end one, or open another");
                    (TOO_MANY_SUBSCRIPTIONS_CODE, Code::QueueFull.because(detail))
                })?;
                let ((sink, _sunk), (socket, accepted)) = (mpsc::channel(1), mpsc::channel::<Accepted>(1));
                let mut extensions = self.extensions();
                extensions.insert(socket);
                let state =
                    SubscriptionState { conn_id: self.id, id_provider: &RandomIntegerIdProvider, subscription_permit };
                let response = subscribe(Id::Null, params, MethodSink::new(sink), state, extensions).await;
                Ok((response, Some(Events { accepted, _sunk })))
            }
            Some(MethodCallback::Unsubscription(unsubscribe)) => {
                let detail = "give `subscription`: the result of `events.subscribe`";
                let params = by_position(&params).ok_or_else(|| invalid(INVALID_PARAMS_CODE, detail))?;
                Ok((unsubscribe(Id::Null, Params::new(Some(&params)), self.id, ANY_LENGTH, self.extensions()), None))
            }
        }
    }

    fn extensions(&self) -> Extensions {
        let mut extensions = Extensions::new();
        extensions.insert(self.peer.clone());
        extensions
    }
}

fn backlog_is_full(consequence: &str) -> Refusal {
    let limit = MAX_BACKLOG_BYTES >> 20;
    let detail = format!("{limit} MiB of responses wait to be sent, so {consequence}; ask for less at a time");
    (CALL_EXECUTION_FAILED_CODE, Code::TooLarge.because(detail))
}

/// jsonrpsee takes the subscription to end only as `[id]`, which its own clients send too.
fn by_position(params: &Params) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Unsubscribe<'a> {
        #[serde(borrow)]
        subscription: SubscriptionId<'a>,
    }

    let params = params.as_str().filter(|params| api::check_json_size(params).is_ok())?;
    Some(json!([serde_json::from_str::<Unsubscribe>(params).ok()?.subscription]).to_string())
}
