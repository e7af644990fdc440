//! What the pipeline does around each attempt of the failover.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_immediate};
use tokio::sync::Mutex;
use waypost_providers::{ApiError, Failure, Inbound, Operation};
use waypost_routing::{Attempt, BudgetShare, FailoverCallbacks, Plan, Rewritten, Target};

use super::{context::RequestContext, quota::RequestBudget, vision};
use crate::hooks::observer::CallObserver;

type Described = Result<Option<Arc<Rewritten>>, Failure>;

pub(super) struct Callbacks {
    context: Arc<RequestContext>,
    pub(super) budget: RequestBudget,
    observer: Option<Arc<CallObserver>>,
    describes_images: bool,
    /// The request with its images described as text. It is made for the first text-only target, and reused for others.
    described: Mutex<Option<Box<Described>>>,
}

impl Callbacks {
    pub(super) fn new(
        context: &Arc<RequestContext>,
        plan: &Plan,
        budget: RequestBudget,
        observer: Option<Arc<CallObserver>>,
    ) -> Self {
        let describes_images = vision::may_be_needed(&context.runtime.snapshot, plan);
        Self { context: context.clone(), budget, observer, describes_images, described: Mutex::default() }
    }

    /// Frees the described request. Call it when the request changes, or is no longer needed.
    pub(super) async fn forget_described(&self) {
        if self.describes_images {
            self.described.lock().await.take();
        }
    }

    async fn describe_images(&self, request: &Inbound) -> Described {
        let mut described = self.described.lock().await;
        if let Some(known) = described.as_deref() {
            return known.clone();
        }
        // With no images, or only cached ones, no side call is made, and the budget can stay reserved.
        let mut describing = vision::describe_images(&self.context, request).boxed();
        let outcome = match poll_immediate(&mut describing).await {
            Some(outcome) => outcome,
            None => {
                self.budget.release();
                describing.await
            }
        };
        *described = Some(Box::new(outcome.clone()));
        outcome
    }
}

impl FailoverCallbacks for Callbacks {
    fn prepare<'a>(&'a self, target: &'a Target, request: &'a Inbound) -> BoxFuture<'a, Described> {
        match self.describes_images && target.is_text_only() && request.api().operation() != Operation::CountTokens {
            true => self.describe_images(request).boxed(),
            false => async { Ok(None) }.boxed(),
        }
    }

    fn acquire(&self) -> BoxFuture<'_, Result<Option<BudgetShare>, ApiError>> {
        async { self.budget.acquire(&self.context).await.map_err(|refusal| refusal.error()) }.boxed()
    }

    fn begin(&self, attempt: &Attempt, earlier: &[Attempt]) {
        self.observer.iter().for_each(|observer| observer.began(attempt, earlier));
    }

    fn finish(&self, attempt: &Attempt, earlier: &[Attempt], budget: Option<BudgetShare>) {
        budget.into_iter().for_each(|share| self.budget.give_back(share));
        self.observer.iter().for_each(|observer| observer.finished(attempt, earlier));
    }
}
