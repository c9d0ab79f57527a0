//! A program's model calls, each passed on once the run's driver has admitted it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use models::{Head, Refusal, Relay};
use runner::{Event, Pass, Wanted};
use tokio::sync::{mpsc, oneshot};

use super::{Served, ended, refusal};

/// As much as any provider takes.
const MAX_REQUEST_BYTES: usize = 50 << 20;

pub(super) async fn call(State(served): State<Arc<Served>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let is_call = |route| head.method == Method::POST && head.uri.path().ends_with(route);
    let Some(model) = served.model.clone().filter(|model| is_call(model.protocol().route())) else {
        return refusal(
            StatusCode::NOT_FOUND,
            "this gateway serves only calls of the run's model, in its own protocol",
        );
    };
    let Ok(place) = served.model_calls.clone().acquire_owned().await else { return ended() };
    let too_large = |_| format!("the request did not arrive whole, or is over {} MiB", MAX_REQUEST_BYTES >> 20);
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.map_err(too_large);
    let relay = match body.map_err(Refusal::from).and_then(|body| Relay::new(model, &head.headers, &body)) {
        Ok(relay) => relay,
        Err(Refusal { reason, is_aside }) => {
            served.events.send(Event::Refused { reason: reason.clone(), is_aside }).ok();
            return refusal(StatusCode::BAD_REQUEST, &reason);
        }
    };
    let (wanted, pass) = oneshot::channel();
    let wanted = Wanted { pass: wanted, is_aside: relay.is_aside, input_tokens: relay.input_tokens() };
    served.events.send(Event::Wanted(wanted)).ok();
    let Ok(pass) = pass.await else { return ended() };

    let ((begin, begun), (sender, mut parts)) = (oneshot::channel(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        pass_on(&served, relay, pass, begin, sender).await;
        drop(place);
    });
    match begun.await {
        Ok(Ok(Head { status, headers })) => {
            let parts =
                stream::poll_fn(move |context| parts.poll_recv(context).map(|part| part.map(Ok::<_, Infallible>)));
            (status, headers, Body::from_stream(parts)).into_response()
        }
        Ok(Err(failure)) => refusal(StatusCode::BAD_GATEWAY, &failure),
        Err(_) => ended(),
    }
}

/// It has a task of its own, so that a call whose maker has gone is read to its end, and counted exactly.
async fn pass_on(
    served: &Served,
    mut relay: Relay,
    mut pass: Pass,
    begin: oneshot::Sender<Result<Head, String>>,
    parts: mpsc::UnboundedSender<Bytes>,
) {
    let (mut begin, mut is_hopeless) = (Some(begin), false);
    let on_head = |head: Head| {
        is_hopeless = matches!(head.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        begin.take().map(|begin| begin.send(Ok(head)));
    };
    let failure = tokio::select! {
        biased;
        done = relay.run(served.idle, on_head, |bytes| drop(parts.send(bytes))) => done.err().map(|it| it.message),
        () = pass.cancel.cancelled() => None,
        () = served.closed.cancelled() => None,
    };
    let bill = &mut pass.bill;
    (bill.usage, bill.is_aside, bill.is_cut, bill.is_hopeless) =
        (relay.usage(), relay.is_aside, relay.is_cut, is_hopeless);
    bill.failure = failure.clone().filter(|_| !parts.is_closed());
    drop(pass);
    if let Some((begin, failure)) = begin.zip(failure) {
        begin.send(Err(failure)).ok();
    }
    parts.send(relay.last_bytes).ok();
}
