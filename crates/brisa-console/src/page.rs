//! The page's files, which are built into the binary.

use brisa_http::{Reply, reply};
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

/// Even if a record's text did get into the page as markup, it could run nothing and reach nowhere.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "index.html",
    "icon.svg",
    "style.css",
    "api.js",
    "chart.js",
    "cluster.js",
    "dom.js",
    "format.js",
    "graph.js",
    "layout.js",
    "letters.js",
    "main.js",
    "state.js",
    "summary.js",
    "tap.js",
    "workers.js"
];

pub(crate) fn file(path: &str) -> Option<Reply> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix("/page/")? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let mut reply = reply(media_type, *text);
    reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Some(reply)
}
