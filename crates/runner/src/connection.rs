//! JSON-RPC with a program, one object a line, within bounds on all that it sends.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use api::MAX_ARGS_DEPTH;
use api::text::{one_line, tail};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use workspace::process::Child;

const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_ERRORS_BYTES: usize = 64 << 20;
const QUOTED_BYTES: usize = 1000;
/// How long an exit and the end of the output are each waited for, once the other has come.
const LAST_WORDS: Duration = Duration::from_millis(300);
const METHOD_NOT_FOUND: i32 = -32601;

pub enum Message {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Answer { id: Value, result: Result<Value, String> },
}

/// A message and its size, or what the program has done wrong, as the end of a sentence about it.
pub type Received = Result<(Message, usize), String>;

/// What a program has done that ends its run, as the end of a sentence about it.
pub enum Fault {
    Failed(String),
    Hung(String),
}

pub struct Connection {
    child: Child,
    input: Option<mpsc::UnboundedSender<String>>,
    /// `None` is the end of the output.
    output: mpsc::Receiver<Option<Received>>,
    is_closed: bool,
    /// The end of its standard error.
    errors: Arc<Mutex<String>>,
    latest_id: u64,
    _tasks: [AbortOnDropHandle<()>; 3],
}

impl Connection {
    /// All three of the child's streams must be piped.
    pub fn new(mut child: Child) -> Self {
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = streams.expect("all are piped");
        let ((input, lines), (messages, output)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let errors = Arc::<Mutex<String>>::default();
        let tasks = [
            tokio::spawn(write(stdin, lines)),
            tokio::spawn(read(stdout, messages.clone())),
            tokio::spawn(read_errors(stderr, errors.clone(), messages)),
        ];
        let (input, _tasks) = (Some(input), tasks.map(AbortOnDropHandle::new));
        Self { child, input, output, is_closed: false, errors, latest_id: 0, _tasks }
    }

    /// Returns the id that the answer will have.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.latest_id += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.latest_id, "method": method, "params": params }));
        self.latest_id.into()
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn answer(&self, id: Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    }

    /// For the files and terminals of a client, which are not offered.
    pub fn decline(&self, id: Value) {
        let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
        self.send(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> Received {
        if !self.is_closed {
            // What it has started may hold the pipe open after its exit.
            let exit = async {
                self.child.wait().await.ok();
                sleep(LAST_WORDS).await;
            };
            let received = tokio::select! {
                biased;
                received = self.output.recv() => received.flatten(),
                () = exit => None,
            };
            match received {
                Some(received) => return received,
                None => self.is_closed = true,
            }
        }
        Err(match timeout(LAST_WORDS, self.child.wait()).await {
            Ok(Ok(status)) => format!("exited before it had answered ({status})"),
            Ok(Err(error)) => format!("was ended: {error}"),
            Err(_) => "closed its output before it had answered".into(),
        })
    }

    /// Closes its input, and gives it `grace` to store its session and exit.
    pub async fn hang_up(&mut self, grace: Duration) {
        self.input = None;
        timeout(grace, async { while self.receive().await.is_ok() {} }).await.ok();
    }

    pub fn latest_errors(&self) -> String {
        self.errors.lock().unwrap_or_else(PoisonError::into_inner).trim().to_owned()
    }

    /// A program that does not read is found out by its silence or its exit.
    fn send(&self, message: Value) {
        self.input.iter().for_each(|input| drop(input.send(format!("{message}\n"))));
    }
}

async fn write(mut stdin: pipe::Sender, mut lines: mpsc::UnboundedReceiver<String>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(line.as_bytes()).await.is_ok()
    {}
}

async fn read(stdout: pipe::Receiver, messages: mpsc::Sender<Option<Received>>) {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        // Blank lines count towards the message that follows them, so a flood of them ends too.
        let mut rest = (&mut stdout).take(MAX_LINE_BYTES);
        let mut start = 0;
        while let Ok(1..) = rest.read_until(b'\n', &mut line).await
            && line[start..].trim_ascii().is_empty()
        {
            start = line.len();
        }
        let received = match rest.limit() {
            0 => Some(Err(format!("flooded its output with a line of over {} MiB", MAX_LINE_BYTES >> 20))),
            _ if start == line.len() => None,
            _ => Some(parse(&String::from_utf8_lossy(&line[start..])).map(|message| (message, line.len()))),
        };
        let goes_on = matches!(received, Some(Ok(_)));
        if messages.send(received).await.is_err() || !goes_on {
            return;
        }
    }
}

async fn read_errors(mut stderr: pipe::Receiver, kept: Arc<Mutex<String>>, messages: mpsc::Sender<Option<Received>>) {
    let (mut buffer, mut total) = (vec![0; 16 << 10], 0);
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        total += read;
        if total > MAX_ERRORS_BYTES {
            let fault = format!("flooded its standard error with over {} MiB", MAX_ERRORS_BYTES >> 20);
            return drop(messages.send(Some(Err(fault))).await);
        }
        let latest = String::from_utf8_lossy(&buffer[read.saturating_sub(QUOTED_BYTES)..read]);
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        *kept = tail(&format!("{kept}{latest}"), QUOTED_BYTES).to_owned();
    }
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

fn parse(line: &str) -> Result<Message, String> {
    let rubbish =
        || format!("printed what is no message of the protocol: {:?}", one_line(api::text::head(line, 1000), 200));
    api::check_json_size(line).map_err(|_| format!("sent a message of over {} values", api::MAX_JSON_VALUES))?;
    let object = Some(line.trim_start_matches('\u{FEFF}').trim_start()).filter(|text| text.starts_with('{'));
    let envelope = object.and_then(|text| serde_json::from_str(text).ok());
    let Envelope { id, method, params, result, error } = envelope.ok_or_else(rubbish)?;
    match (id, method, error) {
        _ if api::json_depth(&params) > MAX_ARGS_DEPTH => {
            Err(format!("sent a message that is over {MAX_ARGS_DEPTH} levels deep"))
        }
        (Some(id), Some(method), _) => Ok(Message::Request { id, method, params }),
        (None, Some(method), _) => Ok(Message::Notification { method, params }),
        (Some(id), None, error) => {
            Ok(Message::Answer { id, result: error.map_or(Ok(result), |it| Err(describe(&it))) })
        }
        (None, None, _) => Err(rubbish()),
    }
}

fn describe(error: &Value) -> String {
    let message = error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
    let data = error.get("data").filter(|data| !data.is_null()).map(Value::to_string);
    one_line(&format!("{message} {}", data.unwrap_or_default()), QUOTED_BYTES)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_line_is_a_message_only_with_an_id_or_a_method(
            id in prop::option::of(0..9_u8),
            method in prop::option::of("[a-z/]{1,9}"),
            cut in 0..3_usize,
        ) {
            let line = json!({ "id": id, "method": method }).to_string();
            let is_message = cut == 0 && (id.is_some() || method.is_some());
            prop_assert_eq!(parse(&line[..line.len() - cut]).is_ok(), is_message);
        }

        #[test]
        fn rubbish_is_quoted_briefly_and_on_one_line(line in "[^{]{0,2000}") {
            let fault = parse(&line).err().unwrap();
            prop_assert!(fault.len() < 3000 && !fault.contains(char::is_control));
        }
    }
}
