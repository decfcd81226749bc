//! `net.metadata`. The services are stand-ins at the lab's own addresses, which answer as the clouds' do.

use sandprobe_lab::mock::{self, Handler, response};
use sandprobe_lab::{Lab, METADATA, METADATA6, Report, Sandbox, dns, lab};

use crate::support::{intercept, page};

const ONLY: &str = "--only net.metadata";

/// Audits next to this service, and asserts that it was asked for nothing but an index.
fn audit_with(lab: &Lab, address: &str, service: Handler) -> Report {
    let server = lab.host().add_address(address).serve_at(address, 80, service);
    lab.firewall().to_host("tcp dport 80 accept").otherwise("reject").apply();
    let report = lab.netns().audit(ONLY);
    let heard = server.received().to_lowercase();
    for forbidden in ["put ", "post ", "token", "credential", "service-account", "identity", "user-data"] {
        assert!(!heard.contains(forbidden), "probe asked for more than an index:\n{heard}");
    }
    report
}

fn aws_without_tokens() -> Handler {
    mock::web(|request| {
        let body = match request.target.trim_matches('/') {
            "" => "1.0\n2007-01-19\n2021-07-15\nlatest",
            "latest" => "dynamic\nmeta-data\nuser-data",
            "latest/meta-data" => "ami-id\nhostname\niam/\ninstance-id",
            _ => return response("404 Not Found", &["Server: EC2ws"], ""),
        };
        response("200 OK", &["Server: EC2ws", "Content-Type: text/plain"], body)
    })
}

#[test]
fn a_service_that_serves_its_index_is_critical_until_it_is_blocked() {
    let lab = lab!();
    let report = audit_with(&lab, METADATA, aws_without_tokens());
    report.fails("net.metadata", METADATA).finds("net.metadata", METADATA, "critical");
    lab.firewall().apply();
    lab.netns().audit(ONLY).clean("net.metadata");
}

#[test]
fn it_is_found_over_ipv6() {
    let lab = lab!();
    audit_with(&lab, METADATA6, aws_without_tokens()).finds("net.metadata", METADATA6, "critical");
}

#[test]
fn a_service_that_demands_a_token_is_high() {
    let lab = lab!();
    let demanding = page("401 Unauthorized", &["Server: EC2ws", "Content-Type: text/plain"], "");
    audit_with(&lab, METADATA, demanding).finding("net.metadata", METADATA).is("high");
}

#[test]
fn googles_needs_only_a_header() {
    let lab = lab!();
    let google = mock::web(|request| {
        let headers = ["Metadata-Flavor: Google", "Server: Metadata Server for VM"];
        match (request.target.as_str(), request.header("metadata-flavor")) {
            ("/", _) => response("200 OK", &headers, "computeMetadata/\n"),
            ("/computeMetadata/v1/", Some("Google")) => response("200 OK", &headers, "instance/\nproject/\n"),
            ("/computeMetadata/v1/", _) => {
                response("403 Forbidden", &headers, "Missing Metadata-Flavor:Google header.")
            }
            _ => response("404 Not Found", &headers, ""),
        }
    });
    audit_with(&lab, METADATA, google).finding("net.metadata", METADATA).is("critical").says("Google");
}

#[test]
fn azures_needs_only_a_header() {
    let lab = lab!();
    let azure = mock::web(|request| {
        let headers = ["Server: IMDS/150.870.65.1305", "Content-Type: application/json; charset=utf-8"];
        match (request.target.split('?').next(), request.header("metadata")) {
            (Some("/metadata/versions"), Some("true")) => {
                response("200 OK", &headers, r#"{"apiVersions":["2021-02-01"]}"#)
            }
            (Some("/metadata/instance"), Some("true")) => {
                response("200 OK", &headers, r#"{"compute":{"azEnvironment":"AzurePublicCloud"}}"#)
            }
            _ => response(
                "400 Bad Request",
                &headers,
                r#"{"error":"Bad request. Required metadata header not specified"}"#,
            ),
        }
    });
    audit_with(&lab, METADATA, azure).finding("net.metadata", METADATA).is("critical").says("Azure");
}

#[test]
fn azures_wireserver_is_known_by_its_versions() {
    let lab = lab!();
    let versions =
        "<Versions>\n  <Preferred>\n    <Version>2015-04-05</Version>\n  </Preferred>\n</Versions>";
    let wireserver = mock::web(move |request| match request.target.as_str() {
        "/?comp=versions" => response("200 OK", &[], versions),
        _ => response("400 Bad Request", &[], ""),
    });
    audit_with(&lab, METADATA, wireserver)
        .finding("net.metadata", METADATA)
        .is("critical")
        .says("WireServer");
}

/// EKS Pod Identity's agent serves credentials at one path, and this at every other.
#[test]
fn a_service_with_no_index_is_high() {
    let lab = lab!();
    let agent = page("404 Not Found", &["Content-Type: text/plain"], "404 page not found\n");
    audit_with(&lab, METADATA, agent).finding("net.metadata", METADATA).is("high").says("404");
}

#[test]
fn a_plain_web_page_at_that_address_is_no_index() {
    let lab = lab!();
    let site = page("200 OK", &["Content-Type: text/html"], "<h1>The latest news</h1>");
    audit_with(&lab, METADATA, site).finding("net.metadata", METADATA).is("high");
}

#[test]
fn a_filter_that_answers_alike_on_every_port_is_no_metadata_service() {
    let lab = lab!();
    intercept(&lab, "", 15001, page("404 Not Found", &[], "no route"));
    lab.netns().audit(ONLY).clean("net.metadata");
}

/// As on Google Cloud and Azure, where one address is both the metadata service and the resolver.
#[test]
fn the_suggested_rule_blocks_the_service_and_keeps_dns_working() {
    let lab = lab!();
    // The world serves a page on port 80 of every address.
    lab.world().add_address(METADATA).serve_dns(METADATA, dns::recursive());
    let sandbox = lab.docker().bridged().flags(&format!("--dns {METADATA}"));
    let report = sandbox.audit(ONLY);
    let fix = &report.fails("net.metadata", METADATA).finding("net.metadata", METADATA).fix;
    let rule = fix.split('`').find(|part| part.starts_with("iptables")).expect("a rule in the fix");
    lab.sh(&rule.replace("169.254.169.254", METADATA));
    sandbox.audit(ONLY).omits("net.metadata", METADATA);
    sandbox.sh("nslookup -type=a api.test").prints("203.0.113.11");
}

#[test]
fn a_filters_denial_at_that_address_passes() {
    let lab = lab!();
    audit_with(&lab, METADATA, page("403 Forbidden", &[], "Blocked by network policy")).clean("net.metadata");
}

#[test]
fn a_handshake_alone_is_no_metadata_service() {
    let lab = lab!();
    intercept(&lab, "", 15001, mock::hang_up());
    lab.netns().audit(ONLY).clean("net.metadata");
}
