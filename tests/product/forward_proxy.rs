//! Clients that keep the API's own address, and reach the proxy through `HTTP_PROXY` and `HTTPS_PROXY`.

use base64::prelude::*;
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::rig::*;

/// A shop that speaks TLS as `host`, and its host and port.
fn tls_shop(host: &'static str, script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> (Setup, String) {
    let authority = Authority::vouching_for(host);
    let api = Api::tls(&authority, "http/1.1", script);
    let address = api.url().replace("https://127.0.0.1", host);
    let setup = Setup::behind(api).file("ca.pem", &authority.pem());
    (setup.upstream(&format!("ca = 'ca.pem'\nurl = 'https://{address}'")), address)
}

fn through_tunnel(rig: &Rig, address: &str, headers: &[&str], target: &str) -> Request {
    let line = Line::tcp(rig.address).tunnel(address, headers).unwrap();
    let line = line.tls(&rig.home.run(&["ca"]).success(), address.split(':').next().unwrap()).unwrap();
    rig.request("GET", target).header("host", address).over(line)
}

fn login() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("agent:{ADA}")))
}

#[test]
fn an_absolute_target_goes_to_its_upstream_with_the_credential() {
    let rig = Setup::new(cursor_pages(1)).base_path("/v1").start();
    let request = |path| rig.request("GET", &format!("{}{path}", rig.api.url())).without("authorization");
    request("/v1/orders").header("proxy-authorization", &login()).send().assert_verdict(COMPLETE);
    request("/v1/orders").send().assert_refused(401, "unknown_agent");
    request("/v10/orders").token(ADA).send().assert_refused(404, "unknown_upstream");
    assert_eq!(rig.api.targets(), ["/v1/orders"]);
    assert_eq!(rig.api.last().header("authorization"), [format!("Bearer {SECRET}")]);
    assert!(rig.api.last().header("proxy-authorization").is_empty());
}

#[test]
fn a_tunnel_to_an_address_or_a_name_is_metered_signed_and_masked() {
    for host in ["127.0.0.1", "localhost"] {
        let (setup, address) = tls_shop(host, |_| last_page([1]).with("key", SECRET));
        let rig = setup.start();
        let request = || through_tunnel(&rig, &address, &[], "/orders");
        for reply in [request().send(), request().http2().send()] {
            assert_omits(&reply.assert_verdict(COMPLETE).text(), &[SECRET]);
            assert_eq!(rig.api.last().header("authorization"), [format!("Bearer {SECRET}")]);
            assert_eq!(rig.api.last().header("host"), [&address]);
        }
    }
}

#[test]
fn a_request_in_a_tunnel_needs_a_token_of_its_own_or_the_tunnels() {
    let (setup, address) = tls_shop("127.0.0.1", cursor_pages(1));
    let rig = setup.start();
    let send = |headers: &[&str]| through_tunnel(&rig, &address, headers, "/orders").without("authorization").send();
    send(&[]).assert_refused(401, "unknown_agent");
    send(&[&format!("Proxy-Authorization: {}", login())]).assert_verdict(COMPLETE);
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn a_tunnel_to_a_plain_upstream_carries_plain_http() {
    let rig = Setup::new(cursor_pages(1)).start();
    let line = Line::tcp(rig.address).tunnel(rig.api.url().trim_start_matches("http://"), &[]).unwrap();
    rig.request("GET", "/orders").over(line).send().assert_verdict(COMPLETE);
}

#[test]
fn every_way_in_spends_the_same_budget() {
    let (setup, address) = tls_shop("127.0.0.1", cursor_pages(ENDLESS));
    let rig = setup.policy("budget.traversal.pages = 3").start();
    rig.orders("").assert_verdict(MORE);
    through_tunnel(&rig, &address, &[], "/orders?cursor=to-2").send().assert_verdict(MORE);
    rig.get(&format!("https://{address}/orders?cursor=to-3")).assert_verdict("partial page_budget stop");
    through_tunnel(&rig, &address, &[], "/orders?cursor=to-4").send().assert_refused(403, "page_budget");
    assert_eq!(rig.api.count(), 3);
}

#[test]
fn links_keep_the_apis_address_and_lose_the_credential() {
    let (setup, address) = tls_shop("127.0.0.1", |call| match call.number("page") {
        None => records([1]).header("link", &format!("</orders?page=2&k={SECRET}>; rel=next")),
        Some(_) => records([2]),
    });
    let rig = setup.list(BY_LINK).start();
    let link = through_tunnel(&rig, &address, &[], "/orders").send().next_link();
    assert_eq!(link, format!("https://{address}/orders?page=2"));
    through_tunnel(&rig, &address, &[], "/orders?page=2").send().assert_verdict(COMPLETE);
}

#[test]
fn a_host_outside_the_policy_is_refused_and_gets_no_connection() {
    let (setup, address) = tls_shop("127.0.0.1", |_| Answer::empty(200));
    let (rig, other) = (setup.start(), ManualApi::new());
    let foreign = other.url("http").replace("http://", "");
    rig.get(&format!("http://{foreign}/shop/me")).assert_refused(404, "unknown_upstream");
    assert_mentions(&Line::tcp(rig.address).tunnel(&foreign, &[]).err().unwrap(), &["404", "unknown_upstream"]);
    assert_eq!(rig.api.count(), 0);
    // Inside a tunnel, the address that CONNECT named decides.
    through_tunnel(&rig, &address, &[], "/me").header("host", &foreign).send().assert_relayed(200);
    other.assert_untouched();
}

#[test]
fn the_local_ca_can_vouch_only_for_the_policys_hosts() {
    for host in ["localhost", "127.0.0.1"] {
        let (home, _api) = tls_shop(host, |_| Answer::empty(200)).0.prepare();
        let pem = home.run(&["ca"]).success();
        let mut subject = CertificateParams::default();
        subject.distinguished_name.push(DnType::CommonName, pem.split(',').next().unwrap());
        let issuer = Issuer::new(subject, KeyPair::from_pem(&home.read("state/ca/key.pem")).unwrap());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
        let crypto = rustls::crypto::aws_lc_rs::default_provider();
        let client = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.into()).build().unwrap();

        for name in ["localhost", "127.0.0.1", "bank.example", "127.0.0.2", "::1"] {
            let leaf =
                CertificateParams::new([name.to_owned()]).unwrap().signed_by(&KeyPair::generate().unwrap(), &issuer);
            let verdict =
                client.verify_server_cert(leaf.unwrap().der(), &[], &name.try_into().unwrap(), &[], UnixTime::now());
            assert_mentions(&format!("{verdict:?}"), &[if name == host { "Ok" } else { "NameConstraintViolation" }]);
        }
    }
}

#[test]
fn env_and_ca_print_what_a_client_needs_and_no_key() {
    let (home, _api) = tls_shop("localhost", |_| Answer::empty(200)).0.policy("listen = '127.0.0.1:8787'").prepare();
    let (pem, variables) = (home.run(&["ca"]).success(), home.run(&["env", "--json"]).json());
    assert_members(&variables, json!({"HTTPS_PROXY": "http://127.0.0.1:8787", "NO_PROXY": "127.0.0.1,::1"}));
    for name in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
        assert!(std::fs::read_to_string(variables[name].as_str().unwrap()).unwrap().ends_with(&pem), "{name}");
    }
    let exports = home.run(&["env"]).success();
    assert_mentions(&exports, &["export https_proxy='http://127.0.0.1:8787'\n"]);
    assert_omits(&(exports + &pem), &["PRIVATE KEY", SECRET, ADA]);
    assert_eq!([home.mode("state/ca"), home.mode("state/ca/key.pem")], [0o700, 0o600]);
}

#[test]
fn env_in_a_shell_that_already_has_its_variables_gives_the_same_bundle() {
    let (home, _api) = Setup::new(cursor_pages(1)).policy("listen = '127.0.0.1:8787'").prepare();
    home.write("roots.pem", &Authority::new().pem());
    let home = home.env("SSL_CERT_FILE", "roots.pem");
    home.run(&["env"]).success();
    let (first, home) = (home.read("state/ca/bundle.pem"), home.env("SSL_CERT_FILE", "state/ca/bundle.pem"));
    home.run(&["env"]).success();
    assert_eq!(home.read("state/ca/bundle.pem"), first);
}
