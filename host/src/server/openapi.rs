//! Routes, and the OpenAPI document that their handlers' types add up to.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Extension, Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::error::Reply;
use super::{Service, State};

const BODY_BYTES: usize = 1 << 20;

pub struct Api {
    router: Router<Arc<Service>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Default for Api {
    fn default() -> Self {
        let schemas = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into())
            .into_generator();
        Self { router: Router::new(), paths: json!({}), schemas }
    }
}

impl Api {
    pub fn route<H: Handler<T, Arc<Service>> + Operation<A>, T: 'static, A>(
        self,
        method: Method,
        path: &str,
        summary: &str,
        handler: H,
    ) -> Self {
        self.route_within(BODY_BYTES, (method, path), summary, handler)
    }

    pub fn route_within<H: Handler<T, Arc<Service>> + Operation<A>, T: 'static, A>(
        mut self,
        body_bytes: usize,
        (method, path): (Method, &str),
        summary: &str,
        handler: H,
    ) -> Self {
        let name = std::any::type_name::<H>().rsplit("::").next();
        let names = path.split('/').filter_map(|it| it.strip_circumfix('{', '}'));
        let parameter = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string", "minLength": 1 } });
        let error = json!({ "type": "object", "required": ["error"], "properties": { "error": { "type": "string" } } });
        let mut operation = json!({
            "operationId": name, "summary": summary, "parameters": names.map(parameter).collect::<Value>(),
            "responses": { "4XX": { "description": "Why the request was refused", "content": { "application/json": { "schema": error } } } },
        });
        H::describe(&mut operation, &mut self.schemas);
        self.paths[path][method.as_str().to_lowercase()] = operation;
        let filter = MethodFilter::try_from(method).expect("a usual method");
        self.router =
            self.router.route(path, on(filter, handler).layer(DefaultBodyLimit::max(body_bytes)));
        self
    }

    pub fn into_router(mut self) -> Router<Arc<Service>> {
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Tackroom", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "security": [{ "token": [] }],
            "components": { "schemas": self.schemas.take_definitions(true), "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
        });
        let document = Arc::new(document);
        self.router.route("/api/openapi.json", get(async move || Json(document)))
    }
}

/// What a handler's argument or result adds to its operation.
pub trait Part {
    fn describe(_: &mut Value, _: &mut SchemaGenerator) {}
}

pub trait Operation<Arguments> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator);
}

macro_rules! operation {
    ($($argument:ident),*) => {
        impl<F: Fn($($argument),*) -> R, R: Future<Output: Part>, $($argument: Part),*> Operation<($($argument,)*)> for F {
            fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
                $($argument::describe(operation, schemas);)*
                R::Output::describe(operation, schemas);
            }
        }
    };
}

operation!(A, B);
operation!(A, B, C);
operation!(A, B, C, D);
operation!(A, B, C, D, E);

impl Part for State {}
impl Part for HeaderMap {}
impl<T> Part for Extension<T> {}
impl<T> Part for Path<T> {}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let schema = T::json_schema(schemas).to_value();
        let parameters =
            schema["properties"].as_object().into_iter().flatten().map(|(name, its)| {
                let required =
                    schema["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
                json!({ "name": name, "in": "query", "required": required, "schema": its })
            });
        operation["parameters"].as_array_mut().expect("it is a list").extend(parameters);
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"] = json!({ "required": true, "content": { "application/json": { "schema": schemas.subschema_for::<T>() } } });
    }
}

/// A JSON result, with its status.
pub struct Done<T, const STATUS: u16 = 200>(pub T);

impl<T: serde::Serialize, const STATUS: u16> IntoResponse for Done<T, STATUS> {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(STATUS).expect("a usual status"), Json(self.0)).into_response()
    }
}

impl<T: JsonSchema, const STATUS: u16> Part for Reply<Done<T, STATUS>> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let content = json!({ "application/json": { "schema": schemas.subschema_for::<T>() } });
        operation["responses"][STATUS.to_string()] =
            json!({ "description": "Success", "content": content });
    }
}

/// The one other kind of result.
impl Part for Reply<Response> {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        operation["responses"]["200"] =
            json!({ "description": "Server-sent events", "content": { "text/event-stream": {} } });
    }
}
