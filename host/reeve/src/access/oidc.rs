//! Sign-in through an identity provider: the code flow, with PKCE.

use super::roster;
use crate::{config::Standing, host::Host};
use anyhow::{Context, Result, anyhow, ensure};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, StandardClaims, TokenResponse, UserInfoClaims,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata,
    },
};
use reeve_daemon::secret::SecretSource;
use reeve_protocol::Millis;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::{io, time::Duration};
use url::Url;

pub const CALLBACK: &str = "/oidc/callback";
/// Short, since groups are read only at a sign-in.
pub const SIGN_IN_LASTS: Millis = 12 * 3600 * 1000;
/// In a person's `accounts`.
pub const CHANNEL: &str = "oidc";

/// Sign-in through an OpenID Connect provider.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Oidc")]
pub struct Settings {
    /// Exactly as the provider writes it.
    issuer: String,
    client_id: String,
    pub client_secret: Option<SecretSource>,
    /// Beside `openid`. By default `email` and `profile`.
    scopes: Option<Vec<String>>,
    /// The claim that lists a person's groups. By default `groups`.
    groups_claim: Option<String>,
    /// The groups that give each role.
    #[serde(default)]
    owners: Vec<String>,
    #[serde(default)]
    members: Vec<String>,
    #[serde(default)]
    auditors: Vec<String>,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Debug, Serialize, Deserialize)]
struct Others(Map<String, Value>);

impl AdditionalClaims for Others {}

/// Kept in the browser between the start and the callback, so that a stranger's starts store nothing.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
}

async fn fetch(request: HttpRequest) -> io::Result<HttpResponse> {
    let fetched = async {
        let request = reqwest::Request::try_from(request)?;
        ensure!(crate::is_protected(request.url()), "a provider is reached by HTTPS, or on loopback");
        let client = crate::http_client(request.url()).timeout(Duration::from_secs(15)).build()?;
        let response = client.execute(request).await?;
        let mut whole = HttpResponse::default();
        (*whole.status_mut(), *whole.headers_mut()) = (response.status(), response.headers().clone());
        *whole.body_mut() = response.bytes().await?.into();
        Ok(whole)
    };
    fetched.await.map_err(|error| io::Error::other(format!("{error:#}")))
}

impl Settings {
    pub async fn discover(&self) -> Result<CoreProviderMetadata> {
        Ok(CoreProviderMetadata::discover_async(IssuerUrl::new(self.issuer.trim().into())?, &fetch).await?)
    }

    /// Discovered each time, so that the provider's keys may change.
    async fn client(&self, host: &Host) -> Result<Client> {
        let secret = self.client_secret.as_ref().map(|source| host.config.secret(source)).transpose()?;
        let secret = secret.map(|secret| ClientSecret::new(secret.expose_secret().into()));
        let id = ClientId::new(self.client_id.trim().into());
        let client = CoreClient::from_provider_metadata(self.discover().await?, id, secret);
        Ok(client.set_redirect_uri(RedirectUrl::from_url(host.public_url().join(CALLBACK)?)))
    }

    /// Where to send the browser.
    pub async fn start(&self, host: &Host) -> Result<(Url, Attempt)> {
        let (client, (challenge, verifier)) =
            (self.client(host).await?, PkceCodeChallenge::new_random_sha256());
        let scopes = self.scopes.clone().unwrap_or(vec!["email".into(), "profile".into()]);
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes.into_iter().filter(|scope| scope != "openid").map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce, verifier) =
            (state.secret().clone(), nonce.secret().clone(), verifier.secret().clone());
        Ok((url, Attempt { state, nonce, verifier }))
    }

    /// The person's name, or None if they have no role here.
    pub async fn finish(
        &self,
        host: &Host,
        attempt: Attempt,
        state: &str,
        code: &str,
    ) -> Result<Option<String>> {
        ensure!(attempt.state == state, "this browser did not start that sign-in");
        let client = self.client(host).await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code.into()))?;
        let tokens =
            exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&fetch).await?;
        let token: IdToken<
            Others,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        > = tokens.id_token().context("the provider sent no ID token")?.to_string().parse()?;
        let verified = token.into_claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce))?;

        let (subject, mut claims) = (verified.subject().clone(), serde_json::to_value(verified)?);
        let groups_claim = self.groups_claim.as_deref().unwrap_or("groups");
        // Some providers keep the ID token small.
        if (claims[groups_claim].is_null() || claims["email"].is_null())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject))
        {
            let more: UserInfoClaims<Others, CoreGenderClaim> = request.request_async(&fetch).await?;
            let Value::Object(mut more) = serde_json::to_value(more)? else {
                return Err(anyhow!("no claims"));
            };
            more.extend(claims.as_object().cloned().unwrap_or_default());
            claims = more.into();
        }
        self.identify(host, &serde_json::from_value(claims.clone())?, &claims[groups_claim]).await
    }

    /// No name comes from a claim that people can choose, since policies give rights by name.
    async fn identify(
        &self,
        host: &Host,
        claims: &StandardClaims<CoreGenderClaim>,
        groups: &Value,
    ) -> Result<Option<String>> {
        let (people, subject) = (&host.config.people, claims.subject().as_str());
        let email =
            claims.email().filter(|email| claims.email_verified() == Some(true) && email.contains('@'));
        let email = email.map(|email| email.to_ascii_lowercase());
        let listed = [Some(subject), email.as_deref()]
            .into_iter()
            .flatten()
            .find_map(|id| people.holder_of(CHANNEL, id));
        roster::refresh(host).await?;
        let by_subject = format!("{CHANNEL}:{subject}");
        if listed.is_none() && people.is_removed(&by_subject) {
            return Ok(None);
        }
        let name = listed.map(Into::into).or(email.clone()).unwrap_or(by_subject);
        ensure!(
            name.len() <= 300 && !name.contains(char::is_whitespace),
            "the account's id cannot be a name"
        );
        if listed.is_none() {
            let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
            let roles = [
                (&self.owners, Standing::Owner),
                (&self.members, Standing::Member),
                (&self.auditors, Standing::Auditor),
            ];
            let is_in =
                |named: &[String]| named.iter().any(|name| groups.iter().any(|group| group == name.trim()));
            roster::admit(
                host,
                &name,
                roles.into_iter().find(|(named, _)| is_in(named)).map(|(_, role)| role),
            )
            .await?;
        }
        Ok(people.standing(&name).map(|_| name))
    }
}
