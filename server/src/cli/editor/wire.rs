//! JSON-RPC with the editor, one message a line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use acp::v1::{Error, ErrorCode};
use anyhow::{Context, Result, anyhow};
use api::Code;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::oneshot;

use crate::cli::client::{Failure, is_refusal};
use crate::cli::terminal::write;

/// More than the server takes in one call, so that it is the server which names what is too large.
const MAX_LINE_BYTES: u64 = 4 * api::MAX_BODY_BYTES as u64;

#[derive(Clone, Default)]
pub struct Editor(Rc<RefCell<Questions>>);

/// Our requests to the editor.
#[derive(Default)]
struct Questions {
    last_id: u64,
    open: HashMap<u64, oneshot::Sender<Value>>,
}

impl Editor {
    /// Hands `handle` the method and the parameters of each request and notification, until stdin ends.
    pub async fn listen(&self, mut handle: impl FnMut(&str, Value, Reply)) -> Result<()> {
        let mut stdin = BufReader::new(tokio::io::stdin());
        let mut is_skipping = false;
        loop {
            let mut line = Vec::new();
            let read =
                (&mut stdin).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.context("cannot read stdin")?;
            if read == 0 {
                return Ok(());
            }
            let is_cut = read as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
            if std::mem::replace(&mut is_skipping, is_cut) || line.trim_ascii().is_empty() {
                continue;
            }
            if is_cut {
                let why = format!("a message may take at most {} MiB", MAX_LINE_BYTES >> 20);
                Reply(Some(Value::Null)).refuse(Error::new(ErrorCode::InvalidRequest.into(), why));
                continue;
            }
            match serde_json::from_slice(&line) {
                Ok(message) => self.receive(message, &mut handle),
                Err(error) => Reply(Some(Value::Null)).refuse(Error::parse_error().data(error.to_string())),
            }
        }
    }

    fn receive(&self, mut message: Value, handle: &mut impl FnMut(&str, Value, Reply)) {
        let mut take = |field| message.as_object_mut().and_then(|message| message.remove(field));
        match (take("method"), take("id"), take("params")) {
            (Some(Value::String(method)), id, params) => {
                handle(&method, params.filter(|it| !it.is_null()).unwrap_or_else(|| json!({})), Reply(id));
            }
            (None, Some(id), None) => {
                if let Some(asker) = id.as_u64().and_then(|id| self.0.borrow_mut().open.remove(&id)) {
                    let _ = asker.send(message);
                }
            }
            (_, id, _) => Reply(Some(id.unwrap_or_default())).refuse(Error::invalid_request()),
        }
    }

    pub fn tell(&self, method: &str, params: Value) {
        send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Dropping the future withdraws the request.
    pub async fn ask<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Result<T> {
        let (asker, answer) = oneshot::channel();
        let id = {
            let mut questions = self.0.borrow_mut();
            let id = questions.last_id + 1;
            questions.last_id = id;
            questions.open.insert(id, asker);
            id
        };
        let _withdrawal = Withdrawal(self, id);
        send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        let mut answer = answer.await?;
        match answer.get("error") {
            Some(error) => Err(anyhow!("the editor answered {}", error["message"])),
            None => serde_json::from_value(answer["result"].take()).context("cannot understand the editor's answer"),
        }
    }
}

struct Withdrawal<'a>(&'a Editor, u64);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(editor, id) = *self;
        if editor.0.borrow_mut().open.remove(&id).is_some() {
            editor.tell("$/cancel_request", json!({ "requestId": id }));
        }
    }
}

/// The answer that a request is owed, by its id. A notification has none, and is owed nothing.
pub struct Reply(Option<Value>);

impl Reply {
    pub fn send(mut self, result: impl Serialize) {
        self.answer("result", result);
    }

    pub fn refuse(mut self, error: Error) {
        self.answer("error", error);
    }

    pub fn fail(self, error: &anyhow::Error) {
        let code = match error.downcast_ref() {
            _ if is_refusal(error, Code::NotFound) => ErrorCode::ResourceNotFound,
            Some(Failure::Refused(_)) if !is_refusal(error, Code::Internal) => ErrorCode::InvalidParams,
            _ => error.downcast_ref::<Error>().map_or(ErrorCode::InternalError, |error| error.code),
        };
        self.refuse(Error::new(code.into(), format!("{error:#}")));
    }

    pub fn settle(self, outcome: Result<impl Serialize>) {
        match outcome {
            Ok(result) => self.send(result),
            Err(error) => self.fail(&error),
        }
    }

    fn answer(&mut self, field: &str, value: impl Serialize) {
        if let Some(id) = self.0.take() {
            send(json!({ "jsonrpc": "2.0", "id": id, field: value }));
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.answer("error", Error::request_cancelled());
    }
}

pub fn invalid(why: impl Display) -> Error {
    Error::new(ErrorCode::InvalidParams.into(), why.to_string())
}

fn send(message: Value) {
    // An editor that has gone has closed stdin too, which ends the process.
    let _ = write(&format!("{message}\n"));
}
