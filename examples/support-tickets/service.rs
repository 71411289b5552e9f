//! The shop's order service, on loopback. Like many real ones, it is untidy about its JSON.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::server::{Server, respond};

pub const TOKEN: &str = "token-of-the-example-shop";

/// Starts the service, and sets up the `orders` skill for it with the commands of `tackroom`.
pub fn start(tackroom: impl Fn() -> Command) -> Server {
    let server = Server::start(|request| {
        if request.headers.get("authorization").is_none_or(|it| *it != format!("Bearer {TOKEN}")) {
            return respond(401, &[], "");
        }
        let answer = match (&*request.method, request.path.strip_prefix("/orders/")) {
            ("GET", Some(id)) => order(id),
            ("POST", None) => serde_json::from_str::<Value>(&request.body)
                .map(|it| {
                    json!({ "refund": format!("R-{}", tackroom::plain(&it["order"])) }).to_string()
                })
                .ok(),
            _ => None,
        };
        answer.map_or(respond(404, &[], ""), |body| respond(200, &[], body))
    });

    let (host, url) = (server.address.to_string(), format!("ORDERS_URL={}", server.url("")));
    let skill = concat!(env!("TACKROOM_GUESTS"), "/orders.wasm");
    for arguments in [
        &["secret", "set", "ORDERS_TOKEN", "--host", &host][..],
        &["skill", "add", skill, "--yes"],
        &["skill", "revoke", "orders"],
        &["skill", "grant", "orders", "--host", &host, "--secret", "ORDERS_TOKEN", "--set", &url],
    ] {
        let mut command = tackroom();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().expect("the binary is built");
        _ = child.stdin.as_ref().expect("it is piped").write_all(TOKEN.as_bytes());
        let output = child.wait_with_output().expect("it was started");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    server
}

fn order(id: &str) -> Option<String> {
    let (customer, item, total, days) = match id {
        "A100" => ("c-1", "Leather halter", 42.0, Some(5)),
        "A200" => ("c-2", "Bridle", 118.5, Some(12)),
        "A300" => ("c-3", "Saddle pad", 64.0, Some(45)),
        "A400" => ("c-4", "Hoof pick", 3.25, Some(2)),
        "A500" => ("c-5", "Lead rope", 14.0, None),
        _ => return None,
    };
    let status = if days.is_some() { "delivered" } else { "shipped" };
    let order = json!({
        "id": id, "customer": customer, "item": item, "status": status, "total": total,
        "days_since_delivery": days,
    });
    Some(match id {
        "A100" => format!(
            "INFO pool={{size: 4}}\n{{\"level\": \"debug\", \"id\": \"A100\"}}\n{order}\nINFO done"
        ),
        "A200" => format!("```json\n{order:#}\n```"),
        "A400" => format!("{}\nERROR worker died", &order.to_string()[..40]),
        _ => order.to_string(),
    })
}
