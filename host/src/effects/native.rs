//! Functions of the program that embeds Tackroom, behind the door.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Done, Invocation, Outcome, Performed, Tool};
use crate::gates::{Tier, ToolKind};
use crate::validation::Schema;

/// A Rust function as a tool. It is validated, gated and journaled like any other, and not sandboxed.
pub struct NativeTool {
    name: String,
    description: String,
    schema: Schema,
    only_reads: bool,
    act: Box<dyn Fn(Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>,
}

impl NativeTool {
    /// `parameters` is the JSON Schema of its arguments. An error is shown to the model. Each call
    /// waits for a person and is made at most once, unless [`Self::only_reading`] says otherwise.
    pub fn new<F>(
        name: &str,
        description: &str,
        parameters: Value,
        act: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let (name, description, schema) =
            (name.into(), description.into(), Schema::new(parameters));
        Self {
            name,
            description,
            schema,
            only_reads: false,
            act: Box::new(move |arguments| act(arguments).boxed()),
        }
    }

    /// Vouches that it changes nothing, so that it needs no approval and may be repeated.
    pub fn only_reading(self) -> Self {
        Self { only_reads: true, ..self }
    }

    pub(crate) fn entry(self) -> (String, Arc<dyn Tool>) {
        (self.name.clone(), Arc::new(self))
    }
}

#[async_trait]
impl Tool for NativeTool {
    fn kind(&self) -> ToolKind {
        ToolKind::Function
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn tier(&self) -> Tier {
        if self.only_reads { Tier::Read } else { Tier::High }
    }

    fn only_reads(&self) -> bool {
        self.only_reads
    }

    fn may_send(&self, _: &Invocation) -> Result<bool> {
        Ok(!self.only_reads)
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let outcome = (self.act)(call.arguments.clone())
            .await
            .map_or_else(|error| Outcome::failure(format!("{error:#}")), Outcome::success);
        Ok(Performed::Done(Done { sent: !self.only_reads, ..outcome.into() }))
    }
}
