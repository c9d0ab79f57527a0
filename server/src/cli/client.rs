//! Calls any row of the table of operations over REST.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use api::operations::{Operation, Verb};
use api::{Code, LivePage, Object, Page, Reach, RunHead};
use reqwest::header::HeaderValue;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::input::fresh_key;
use crate::home::variable;

/// Between tries at a server that is away.
pub const PAUSE: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a call whose answer was lost is repeated.
const REPEAT_PATIENCE: Duration = Duration::from_secs(30);
const KEY: &str = "idempotency_key";

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
    reach: Reach,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server could not be reached, or is not ready. Trying again may help.
    #[error("{0}")]
    Away(String),
    /// Likewise, but the call may have reached it and taken effect.
    #[error("{0}")]
    Unanswered(String),
    #[error("{}", .0.detail)]
    Refused(Problem),
}

/// Whether a failed call is worth another try.
pub fn is_passing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Away(_) | Failure::Unanswered(_)))
}

pub fn is_refusal(error: &anyhow::Error, code: Code) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Refused(problem)) if problem.code == code.as_str())
}

/// The code is kept as text, so that a newer server's unknown ones do not get in the way.
#[derive(Debug, Deserialize)]
pub struct Problem {
    #[serde(default)]
    code: String,
    detail: String,
}

/// The answer of an operation that takes `limit` and `cursor`.
pub trait Paged {
    type Item: DeserializeOwned;
}

impl<T: DeserializeOwned> Paged for Page<T> {
    type Item = T;
}

impl<T: DeserializeOwned> Paged for LivePage<T> {
    type Item = T;
}

type Listed<O> = Page<<<O as Operation>::Output as Paged>::Item>;

impl Client {
    pub fn new(url: Url, token: String) -> Result<Self> {
        let http = models::http_client_for(&url).connect_timeout(CONNECT_TIMEOUT).build()?;
        Ok(Self { http, url, token, reach: Reach::default() })
    }

    pub fn reaching(&self, reach: Reach) -> Self {
        Self { reach, ..self.clone() }
    }

    pub fn in_scope(&self, scope: Option<String>) -> Self {
        self.reaching(Reach { scope: scope.filter(|scope| !scope.trim().is_empty()), ..Reach::default() })
    }

    /// Acts where `run` is.
    pub fn beside(&self, run: &RunHead) -> Self {
        self.reaching(Reach { scope: Some(run.scope.clone()), owner: Some(run.owner.clone()), all: None })
    }

    pub fn everywhere_if(&self, all: bool) -> Self {
        self.reaching(Reach { all: all.then_some(true), ..self.reach.clone() })
    }

    /// Reaches every scope, unless one was chosen.
    pub fn everywhere_by_default(&self) -> Self {
        self.everywhere_if(self.reach.scope.is_none() || self.reach.all.is_some())
    }

    /// A call that could have an idempotency key gets one, and is repeated if its answer is lost. A person who ran the
    /// command again would make it take effect twice.
    pub async fn call<O: Operation>(&self, input: &O::Input) -> Result<O::Output> {
        let mut params = serde_json::to_value(input)?;
        let is_ours_to_repeat = params.get(KEY).is_some_and(Value::is_null);
        if is_ours_to_repeat {
            params[KEY] = fresh_key().into();
        }
        let mut deadline = None;
        loop {
            let error = match self.answer(self.request(O::SPEC.verb, O::SPEC.path, &params)?).await {
                Err(error) if is_ours_to_repeat && is_passing(&error) => error,
                answered => return answered,
            };
            if let Some(Failure::Unanswered(_)) = error.downcast_ref() {
                deadline.get_or_insert_with(|| Instant::now() + REPEAT_PATIENCE);
            }
            match deadline {
                Some(deadline) if Instant::now() < deadline => tokio::time::sleep(PAUSE).await,
                Some(_) => return Err(error.context("this may have taken effect, so check before you repeat it")),
                None => return Err(error),
            }
        }
    }

    /// The first `most` items of a list, from as many pages as that takes.
    pub async fn list<O: Operation<Output: Paged>>(&self, input: &O::Input, most: usize) -> Result<Listed<O>> {
        let (mut params, mut items) = (given(input)?, Vec::new());
        loop {
            params.insert("limit".into(), (most - items.len()).min(api::MAX_PAGE as usize).into());
            let page: Listed<O> = self.answer(self.request(O::SPEC.verb, O::SPEC.path, &params)?).await?;
            items.extend(page.items);
            match page.next_cursor {
                Some(cursor) if items.len() < most => params.insert("cursor".into(), cursor.into()),
                next_cursor => return Ok(Page { items, next_cursor }),
            };
        }
    }

    pub async fn all<O: Operation<Output: Paged>>(&self, input: &O::Input) -> Result<Listed<O>> {
        self.list::<O>(input, usize::MAX).await
    }

    async fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.away(error))?;
        serde_json::from_slice(&body)
            .with_context(|| format!("cannot understand the answer of {}; is it another version?", self.origin()))
    }

    /// For a call that is safe to repeat: it is made until the server answers.
    pub async fn insist<O: Operation>(&self, input: &O::Input) -> Result<O::Output> {
        loop {
            match self.call::<O>(input).await {
                Err(error) if is_passing(&error) => tokio::time::sleep(PAUSE).await,
                answered => return answered,
            }
        }
    }

    /// Puts each parameter where REST wants it: in a `{segment}` of `path`, the body or the query.
    pub fn request(&self, verb: Verb, path: &str, input: &impl Serialize) -> Result<RequestBuilder> {
        let mut params = given(input)?;
        params.extend(given(&self.reach)?);
        let segments = path.split('/').skip(1).map(|segment| match segment.strip_prefix('{') {
            Some(name) => params.remove(name.trim_end_matches('}')).as_ref().map(as_text).unwrap_or_default(),
            None => segment.to_owned(),
        });
        let segments: Vec<_> = segments.collect();
        // Such a segment would drop out of the URL, and leave the address of another operation.
        ensure!(segments.iter().all(|it| !matches!(it.trim(), "" | "." | "..")), "a name cannot be blank, `.` or `..`");
        let mut url = self.url.clone();
        url.path_segments_mut().map_err(|()| anyhow!("not a web address"))?.pop_if_empty().push("v1").extend(segments);
        let mut request = self.http.request(verb.as_str().parse::<Method>()?, url).bearer_auth(&self.token);
        if let Some(span) = variable("TRACEPARENT").and_then(|span| HeaderValue::try_from(span).ok()) {
            request = request.header("traceparent", span);
        }
        Ok(if verb.has_body() {
            request.json(&params)
        } else {
            request.query(&params.iter().map(|(name, value)| (name, as_text(value))).collect::<Vec<_>>())
        })
    }

    /// Returns only a successful response.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = request.send().await.map_err(|error| self.away(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let origin = self.origin();
        let problem = response.json().await.unwrap_or_else(|_| Problem {
            code: String::new(),
            detail: format!("{origin} answered {status}, and not as subagentd does"),
        });
        Err(match status.as_u16() {
            401 => Failure::Refused(Problem {
                detail: format!(
                    "{origin} does not accept the token. Set SUBAGENTD_TOKEN to one of its tokens, or SUBAGENTD_HOME \
                     to its home"
                ),
                ..problem
            }),
            502..=504 => Failure::Unanswered(problem.detail),
            _ => Failure::Refused(problem),
        })
    }

    /// What `/v1` is added to.
    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn away(&self, error: reqwest::Error) -> Failure {
        let failure = if error.is_connect() { Failure::Away } else { Failure::Unanswered };
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        failure(format!("no server answers at {}: {cause}. `subagentd start` or `serve` starts one", self.origin()))
    }
}

fn given(params: &impl Serialize) -> serde_json::Result<Object> {
    let mut params: Object = serde_json::from_value(serde_json::to_value(params)?)?;
    params.retain(|_, value| !value.is_null());
    Ok(params)
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
