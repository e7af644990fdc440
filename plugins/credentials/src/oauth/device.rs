//! The device-code login: the user approves a short code on any device, while this process polls for the tokens.

use std::time::Duration;

use http::HeaderMap;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Client, Error, Terminal, text};
use crate::bearer::seconds;

const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const STEP_SECONDS: u64 = 5;
const LONGEST_WAIT_SECONDS: u64 = 1800;

impl Client {
    pub(super) async fn by_device_code(&self, terminal: &Terminal<'_>) -> Result<Value, Error> {
        let url = self.url("device_url", self.oauth.device_url.as_deref())?;
        let scope = self.oauth.scope.as_deref().map(|scope| ("scope", scope));
        let offer = self.post_form(url, scope.as_slice(), HeaderMap::new()).await?;
        let page = text(&offer, "verification_uri_complete").or(text(&offer, "verification_url"));
        let page = page.or(text(&offer, "verification_uri"))?;
        (terminal.print)(&format!("Open this page and confirm the code {}:\n\n  {page}\n", text(&offer, "user_code")?));

        let wait = |field, default| seconds(&offer[field]).unwrap_or(default).clamp(1, LONGEST_WAIT_SECONDS);
        let deadline = Instant::now() + Duration::from_secs(wait("expires_in", LONGEST_WAIT_SECONDS));
        let mut interval = wait("interval", STEP_SECONDS);
        let form = [("grant_type", GRANT), ("device_code", text(&offer, "device_code")?)];
        while Instant::now() < deadline {
            sleep(Duration::from_secs(interval)).await;
            match self.post_form(self.token_url()?, &form, HeaderMap::new()).await {
                Err(Error::Refused(code)) if code == "authorization_pending" => {}
                Err(Error::Refused(code)) if code == "slow_down" => interval += STEP_SECONDS,
                Err(Error::Refused(code)) if code == "expired_token" => break,
                Err(error @ Error::Unreachable(_)) => {
                    (terminal.print)(&format!("Still trying, though {error}"));
                    interval += STEP_SECONDS;
                }
                outcome => return outcome,
            }
        }
        Err(Error::Expired)
    }
}
