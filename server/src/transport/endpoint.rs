//! The rows of the table of operations, with their types erased, so that each transport is written once.

use std::sync::{Arc, LazyLock};

use api::openapi::{self, STREAMS};
use api::operations::{Operation, Register, Spec, register_all};
use api::{Result, Subscribe};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::params::{Params, Signature};
use super::problem;
use crate::service::{App, Caller, Handle};

/// Decodes the parameters at once, so that a long wait does not hold them twice, and gives the answer as JSON.
pub type Call = for<'a> fn(&'a App, &Caller, Params) -> Result<BoxFuture<'a, Result<Box<RawValue>>>>;

pub struct Endpoint {
    pub spec: Spec,
    /// Lazy, because most calls never need it.
    pub signature: LazyLock<Signature>,
    pub answer: Answer,
}

pub enum Answer {
    Json(Call),
    Events,
}

pub fn all() -> Vec<Arc<Endpoint>> {
    let mut table = Table(Vec::new());
    register_all(&mut table);
    for spec in STREAMS {
        table.add::<Subscribe>(spec, Answer::Events);
    }
    table.0
}

struct Table(Vec<Arc<Endpoint>>);

impl Table {
    fn add<Input: ToSchema>(&mut self, spec: Spec, answer: Answer) {
        let signature: LazyLock<Signature> = LazyLock::new(|| Signature::new(openapi::parameters::<Input>()));
        self.0.push(Arc::new(Endpoint { spec, signature, answer }));
    }
}

impl<O: Operation> Register<O> for Table
where
    App: Handle<O>,
{
    fn register(&mut self) {
        self.add::<O::Input>(O::SPEC, Answer::Json(call::<O>));
    }
}

fn call<'a, O: Operation>(app: &'a App, caller: &Caller, params: Params) -> Result<BoxFuture<'a, Result<Box<RawValue>>>>
where
    App: Handle<O>,
{
    let (caller, input) = decode::<O::Input>(caller, params)?;
    Ok(async move { to_raw_value(&app.call::<O>(&caller, input).await?).map_err(problem::internal) }.boxed())
}

/// The caller as far as the parameters reach, and the operation's own input.
pub fn decode<Input: serde::de::DeserializeOwned>(caller: &Caller, params: Params) -> Result<(Caller, Input)> {
    let (reach, input) = params.decode()?;
    Ok((caller.reaching(reach)?, input))
}
