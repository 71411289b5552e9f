//! The shop's order service, as tools. It has no manifest, so it gets just what the user grants.

use serde_json::{Value, json};
use tackroom_sdk::http::Request;

wit_bindgen::generate!("orders");
tackroom_sdk::describe!(@section "tackroom-wit", "../wit/orders.wit");

struct Orders;
export!(Orders);

impl Guest for Orders {
    fn lookup(id: String) -> Result<Order, String> {
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!("`{id}` is not an order number"));
        }
        let body = request("GET", &format!("/orders/{id}"), "")?;
        the_one(&body, "order", |json| {
            let text = |key: &str| Some(json[key].as_str()?.to_owned());
            Some(Order {
                id: text("id").filter(|found| *found == id)?,
                customer: text("customer")?,
                item: text("item")?,
                status: text("status")?,
                total: json["total"].as_f64()?,
                days_since_delivery: json["days_since_delivery"].as_u64().map(|it| it as u32),
            })
        })
    }

    fn refund(order: String, amount: f64) -> Result<String, String> {
        let body =
            request("POST", "/refunds", &json!({ "order": order, "amount": amount }).to_string())?;
        the_one(&body, "refund reference", |json| Some(json["refund"].as_str()?.to_owned()))
    }
}

fn request(method: &str, path: &str, body: &str) -> Result<String, String> {
    let setting = |name| std::env::var(name).map_err(|_| format!("{name} has not been granted"));
    // The token is a placeholder. The host puts in the real one, for this service only.
    let request = Request::builder()
        .method(method)
        .uri(setting("ORDERS_URL")? + path)
        .header("authorization", format!("Bearer {}", setting("ORDERS_TOKEN")?))
        .body(body.as_bytes());
    let response = tackroom_sdk::fetch(request.map_err(|error| error.to_string())?);
    match response.map_err(|error| format!("the order service cannot be reached: {error}"))? {
        it if it.status().is_success() => Ok(String::from_utf8_lossy(it.body()).into()),
        it => Err(format!("the order service answered {} for {path}", it.status())),
    }
}

/// The service may put log lines, some of them JSON, or a code fence around its answer.
fn the_one<T>(body: &str, what: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T, String> {
    let object_at =
        |(at, _)| serde_json::Deserializer::from_str(&body[at..]).into_iter().next()?.ok();
    let mut found = body.match_indices('{').filter_map(object_at).filter_map(|json| read(&json));
    match (found.next(), found.next()) {
        (Some(one), None) => Ok(one),
        (None, _) => Err(format!("the order service's answer holds no whole {what}")),
        _ => Err(format!("the order service's answer holds more than one {what}")),
    }
}
