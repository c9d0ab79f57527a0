//! The JSON-RPC methods: one for each operation, and the subscription to events.

use std::collections::HashSet;
use std::sync::Arc;

use api::operations::Verb;
use api::{Result, Subscribe};
use jsonrpsee::server::{Extensions, PendingSubscriptionSink, RpcModule, SubscriptionSink};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::errors;
use super::peer::Peer;
use crate::feed::Subscription;
use crate::service::App;
use crate::transport::endpoint::{Answer, Call, Endpoint, decode};
use crate::transport::params::Params;

const SUBSCRIBE: &str = "events.subscribe";
const UNSUBSCRIBE: &str = "events.unsubscribe";
/// The notification that carries an event.
pub const EVENT: &str = "events.event";
/// The notification that the server has ended a subscription.
pub const CLOSED: &str = "events.closed";

/// A subscription, and the sink that tells when its client ends it. Its call's extensions hold a sender for it.
pub type Accepted = (Subscription, SubscriptionSink);

pub struct Methods {
    pub callbacks: jsonrpsee::server::Methods,
    /// Those that only read, and so may be given up at any point.
    pub reads: HashSet<&'static str>,
}

pub fn all(app: &App, endpoints: &[Arc<Endpoint>]) -> Methods {
    let mut module = RpcModule::new(app.clone());
    for endpoint in endpoints.iter().cloned() {
        let Answer::Json(call) = endpoint.answer else { continue };
        let name = endpoint.spec.method;
        let method = move |params: jsonrpsee::types::Params<'static>, app: Arc<App>, extensions: Extensions| {
            let (endpoint, peer) = (endpoint.clone(), Peer::of(&extensions));
            async move {
                peer.observed(name, answer(&app, &peer, &endpoint, call, params))
                    .await
                    .map_err(|error| errors::refusal(&error))
            }
        };
        module.register_async_method(name, method).expect("operations have different names");
    }
    module.register_subscription(SUBSCRIBE, EVENT, UNSUBSCRIBE, subscribe).expect("no operation has these names");
    let reads = endpoints.iter().filter(|endpoint| endpoint.spec.verb == Verb::Get);
    Methods { callbacks: module.into(), reads: reads.map(|endpoint| endpoint.spec.method).collect() }
}

async fn answer(
    app: &App,
    peer: &Peer,
    endpoint: &Endpoint,
    call: Call,
    params: jsonrpsee::types::Params<'static>,
) -> Result<Box<RawValue>> {
    let mut params = named(params)?;
    if let Some(key) = &peer.idempotency_key {
        params.add_idempotency_key(key, &endpoint.signature)?;
    }
    call(app, peer.current_caller(app).await?, params)?.await
}

async fn subscribe(
    params: jsonrpsee::types::Params<'static>,
    pending: PendingSubscriptionSink,
    app: Arc<App>,
    extensions: Extensions,
) {
    let peer = Peer::of(&extensions);
    let subscribed = async {
        let (caller, subscribe) = decode::<Subscribe>(peer.current_caller(&app).await?, named(params)?)?;
        app.events.subscribe(&caller, subscribe).await
    };
    match peer.observed(SUBSCRIBE, subscribed).await {
        Err(error) => pending.reject(errors::refusal(&error)).await,
        Ok(subscription) => {
            let Ok(sink) = pending.accept().await else { return };
            let socket = extensions.get::<mpsc::Sender<Accepted>>().expect("every subscription is given a sender");
            socket.send((subscription, sink)).await.ok();
        }
    }
}

fn named(params: jsonrpsee::types::Params) -> Result<Params> {
    Params::from_json(params.as_str().unwrap_or_default())
}
