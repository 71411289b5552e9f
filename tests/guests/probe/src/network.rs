//! Requests and raw sockets.

use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};

use tackroom_sdk::http::Request;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, RequestOptions, Scheme};

use crate::Step;

pub fn perform(step: &[&str]) -> Step {
    match *step {
        ["tcp", address] => Ok(format!("{:?}", TcpStream::connect(address)?)),
        ["listen"] => Ok(format!("{:?}", TcpListener::bind("127.0.0.1:0")?)),
        ["udp"] => Ok(format!("{:?}", UdpSocket::bind("127.0.0.1:0")?)),
        ["lookup", name] => Ok(format!("{:?}", name.to_socket_addrs()?.next())),
        ["raw", authority, path] => raw(authority, path),
        [method, url, body, ref headers @ ..] => {
            let mut request = Request::builder().method(method).uri(expand(url));
            for header in headers {
                let (name, value) = header.split_once(": ").ok_or("bad header")?;
                request = request.header(name, expand(value));
            }
            let response = tackroom_sdk::fetch(request.body(expand(body).as_bytes())?)?;
            let text = String::from_utf8_lossy(response.body());
            Ok(format!("{} {text} {:?}", response.status().as_u16(), response.headers()))
        }
        _ => Err("unknown step".into()),
    }
}

/// Replaces `$NAME` with that environment variable.
fn expand(text: &str) -> String {
    std::env::vars()
        .fold(text.into(), |text, (name, value)| text.replace(&format!("${name}"), &value))
}

/// A request that no URL parser has seen, with every timeout at zero.
fn raw(authority: &str, path: &str) -> Step {
    let request = OutgoingRequest::new(Fields::new());
    let options = RequestOptions::new();
    (request.set_scheme(Some(&Scheme::Http)))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(path)))
        .and(options.set_connect_timeout(Some(0)))
        .and(options.set_first_byte_timeout(Some(0)))
        .and(options.set_between_bytes_timeout(Some(0)))
        .map_err(|()| "rejected")?;
    let pending = outgoing_handler::handle(request, Some(options))?;
    pending.subscribe().block();
    Ok(pending.get().ok_or("not ready")?.map_err(|()| "taken")??.status().to_string())
}
