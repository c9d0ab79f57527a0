//! Sessions, against a server on a port of the test's own.

use std::sync::Mutex;

use api::{DeltaKind, Usage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n";

async fn serve() -> (TcpListener, Model) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = format!("http://{}/v1/", listener.local_addr().unwrap());
    let config = json!({
        "providers": { "p": { "api": "openai-chat", "base_url": base_url, "api_key_env": "K" } },
        "models": { "p/m": { "price": { "input": 1e6, "output": 1e6 } } },
    });
    (listener, catalog(config, &[("K", KEY)]).unwrap().default_model().unwrap())
}

async fn accept(listener: &TcpListener) -> BufReader<TcpStream> {
    BufReader::new(listener.accept().await.unwrap().0)
}

/// Reads a request, writes `response`, and returns the request's head.
async fn answer(socket: &mut BufReader<TcpStream>, response: &str) -> String {
    let mut head = String::new();
    while socket.read_line(&mut head).await.unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
    socket.read_exact(&mut vec![0; length.parse().unwrap()]).await.unwrap();
    socket.write_all(response.as_bytes()).await.unwrap();
    head
}

async fn ask(session: &mut Session) -> Result<Reply, Failure> {
    session.ask(&[user("Go.")], &|_, _| {}).await
}

async fn ask_once(response: &str) -> (Session, Result<Reply, Failure>) {
    let (listener, model) = serve().await;
    let mut session = Session::new(model, OPTIONS);
    let (result, _) = tokio::join!(ask(&mut session), async { answer(&mut accept(&listener).await, response).await });
    (session, result)
}

#[tokio::test]
async fn replies_are_streamed_and_priced_over_one_connection() {
    let (listener, model) = serve().await;
    let stream = sse(&sample("chat")) + "data: [DONE]\n\n";
    let response =
        format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{stream}\r\n0\r\n\r\n", stream.len());
    let server = tokio::spawn(async move {
        let mut socket = accept(&listener).await;
        drop(listener);
        answer(&mut socket, &response).await;
        answer(&mut socket, &response).await
    });
    let (mut session, deltas) = (Session::new(model, OPTIONS), Mutex::new(Vec::new()));
    ask(&mut session).await.unwrap();
    let note = |kind, text: &str| deltas.lock().unwrap().push((kind, text.to_owned()));
    let reply = session.ask(&[user("Go.")], &note).await.unwrap();

    assert_eq!((&*reply.model, reply.usage.cost_usd, session.take_wasted()), ("p/m", Some(100.0), Usage::default()));
    let (shown, hidden): (Vec<_>, Vec<_>) = deltas.into_inner().unwrap().into_iter().partition(|it| it.0.is_some());
    assert_eq!(shown[1..], [(Some(DeltaKind::Thinking), "first.".into()), (Some(DeltaKind::Text), reply.text)]);
    assert!(hidden.iter().any(|(_, piece)| piece.contains("日.txt")), "arguments are a sign of life: {hidden:?}");
    let head = server.await.unwrap();
    assert!(head.starts_with("POST /v1/chat/completions ") && head.contains(&format!("authorization: Bearer {KEY}")));
}

#[tokio::test]
async fn comments_and_empty_chunks_are_no_progress() {
    let (listener, model) = serve().await;
    tokio::spawn(async move {
        let mut socket = accept(&listener).await;
        answer(&mut socket, OK).await;
        let filler = format!(": busy\n\n{}", sse(&[chunk(json!({ "content": "" }))]));
        while socket.write_all(filler.as_bytes()).await.is_ok() {}
    });
    let mut session = Session::new(model, SessionOptions { idle: Duration::from_millis(100), ..OPTIONS });
    let failure = tokio::spawn(async move { ask(&mut session).await }).await.unwrap();
    assert_eq!(failure.unwrap_err(), Failure::transient("p: the model was idle for 0.1 s (limits.model_idle_s)"));
}

#[tokio::test]
async fn a_dropped_attempt_is_charged_once() {
    let (listener, model) = serve().await;
    let (mut session, shown) = (Session::new(model, OPTIONS), tokio::sync::Notify::new());
    let server = async {
        let mut socket = accept(&listener).await;
        answer(&mut socket, &format!("{OK}{}", sse(&[chunk(json!({ "content": "12345678" }))]))).await;
        shown.notified().await;
    };
    let (history, note) = ([user("Go.")], |_, _: &str| shown.notify_one());
    tokio::select! {
        () = server => {}
        result = session.ask(&history, &note) => panic!("{result:?}"),
    }
    let wasted = session.take_wasted();
    assert!(wasted.estimated && wasted.input > 0 && wasted.output == 2 && wasted.cost_usd == Some(wasted.total as f64));
    assert_eq!(session.take_wasted(), Usage::default());
}

#[tokio::test]
async fn a_broken_connection_matters_only_before_the_stop_reason() {
    let cut = |events: &[Value]| format!("HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n{}", sse(events));
    let events = [chunk(json!({ "content": "Hi." })), finish("stop")];
    assert_eq!(ask_once(&cut(&events)).await.1.unwrap().text, "Hi.");
    assert_eq!(ask_once(&cut(&events[..1])).await.1.unwrap_err().kind, FailureKind::Transient);
}

#[tokio::test]
async fn an_error_is_short_free_of_charge_and_never_holds_the_key() {
    let (mut session, result) =
        ask_once(&format!("HTTP/1.1 401 No\r\n\r\nBad key {KEY}.\n{}", "🙂".repeat(2000))).await;
    let message = result.unwrap_err().message;
    assert!(message.starts_with("p: HTTP 401: Bad key [redacted]. 🙂") && message.chars().count() < 1100, "{message}");
    assert_eq!(session.take_wasted(), Usage::default());
}

#[tokio::test]
async fn a_wrong_key_is_found_in_each_vendors_way() {
    for (name, path, status, is_wrong) in [
        ("openrouter", "/v1/key", "401 No\r\n\r\n", true),
        ("gemini", "/v1/models", "400 No\r\n\r\nPlease pass a valid API key.", true),
        ("gateway", "/v1/models", "400 No\r\n\r\nNo list here.", false),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let config = json!({ "providers": { name: { "api": "openai-chat", "base_url": base_url } } });
        let (catalog, response) = (catalog(config, &[]).unwrap(), format!("HTTP/1.1 {status}"));
        let (checks, head) =
            tokio::join!(catalog.examine(), async { answer(&mut accept(&listener).await, &response).await });
        assert!(head.starts_with(&format!("GET {path} ")), "{head}");
        assert_eq!(checks[0].status == api::CheckStatus::Ok, !is_wrong, "{name}");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let failure = ask_once("HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\n\r\n").await.1.unwrap_err();
    assert!(failure.kind == FailureKind::Permanent && failure.message.contains("base_url"), "{failure}");
}

#[tokio::test]
async fn cache_writes_of_no_stated_life_are_priced_as_they_were_asked_for() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({
        "providers": { "p": { "api": "anthropic", "base_url": format!("http://{}/v1", listener.local_addr().unwrap()) } },
        "models": { "p/m": { "price": { "input": 1e6, "output": 0, "cache_read": 0, "cache_write": 1.25e6 } } },
    });
    let model = catalog(config, &[]).unwrap().default_model().unwrap();
    let response = format!("{OK}{}", sse(&sample("messages")));
    for (may_wait_long, cost) in [(false, 60.0), (true, 90.0)] {
        let mut session = Session::new(model.clone(), SessionOptions { may_wait_long, ..OPTIONS });
        let (reply, _) =
            tokio::join!(ask(&mut session), async { answer(&mut accept(&listener).await, &response).await });
        assert_eq!(reply.unwrap().usage.cost_usd, Some(cost));
    }
}
