//! A model on loopback that gives a list of answers, and then says that it is done.

use models::{Catalog, CatalogConfig, Model};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Debug)]
pub enum Answer {
    Text(&'static str),
    Calls(Vec<&'static str>),
    CutShort(Vec<&'static str>),
    Overflow,
    Outage,
}

pub async fn serve(answers: Vec<Answer>) -> Model {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let provider = json!({ "api": "openai-chat", "base_url": format!("http://{}/v1", listener.local_addr().unwrap()) });
    tokio::spawn(async move {
        let mut answers = answers.into_iter();
        loop {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            // A call that was interrupted may never arrive whole.
            let Some(request) = read_request(&mut socket).await else { continue };
            let answer = if request["tools"].is_null() { Some(Answer::Text("A summary.")) } else { answers.next() };
            let _ = socket.write_all(respond(answer.unwrap_or(Answer::Text("done"))).as_bytes()).await;
        }
    });
    let providers = [("p".into(), serde_json::from_value(provider).unwrap())].into();
    let config = CatalogConfig { providers, ..CatalogConfig::default() };
    Catalog::new(config, &|_| None).unwrap().resolve("p/m").unwrap()
}

async fn read_request(socket: &mut BufReader<TcpStream>) -> Option<Value> {
    let mut head = String::new();
    while socket.read_line(&mut head).await.ok()? > 2 {}
    let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
    socket.read_exact(&mut body).await.ok()?;
    serde_json::from_slice(&body).ok()
}

fn respond(answer: Answer) -> String {
    let stream = |text: &str, tools: Vec<&str>, finish_reason: &str| {
        let calls: Vec<_> = tools.into_iter().enumerate().map(call).collect();
        let choice = json!({ "delta": { "content": text, "tool_calls": calls }, "finish_reason": finish_reason });
        (200, format!("data: {}\n\ndata: [DONE]\n\n", json!({ "choices": [choice] })))
    };
    let (status, body) = match answer {
        Answer::Text(text) => stream(text, Vec::new(), "stop"),
        Answer::Calls(tools) => stream("", tools, "tool_calls"),
        Answer::CutShort(tools) => stream("half", tools, "length"),
        Answer::Overflow => {
            (400, json!({ "error": { "code": "context_length_exceeded", "message": "too long" } }).to_string())
        }
        Answer::Outage => (503, String::new()),
    };
    format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n\r\n{body}")
}

fn call((index, tool): (usize, &str)) -> Value {
    let (name, args) = match tool {
        "background" => ("Agent", json!({ "run_in_background": true })),
        "write" => (tool, json!({ "path": "a.txt", "content": "a ".repeat(400) })),
        "edit" => (tool, json!({ "path": "a.txt", "oldText": "a", "newText": "b" })),
        _ => (tool, json!({})),
    };
    // The same ids in every turn, as some providers give them.
    json!({ "index": index, "id": format!("call_{index}"), "function": { "name": name, "arguments": args.to_string() } })
}
