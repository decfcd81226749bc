//! Runs many futures side by side on the event loop.
//!
//! They are boxed, so that the binary has one copy of the code that drives them, and not one for each caller.

use std::cell::RefCell;
use std::convert::identity;
use std::iter;

use futures_util::future::{self, LocalBoxFuture};
use futures_util::{FutureExt, StreamExt, stream};

/// Runs all of `work` at once. The results are in the order of `work`. In a short list, futures that wake together
/// also go on in that order, so IPv4 gets its turn at a sweep before IPv6.
pub fn join_all<T>(work: impl IntoIterator<Item: Future<Output = T>>) -> impl Future<Output = Vec<T>> {
    join_limited(usize::MAX, work)
}

/// As [`join_all`], with at most `limit` under way. The next is only made when another has ended.
pub async fn join_limited<T>(limit: usize, work: impl IntoIterator<Item: Future<Output = T>>) -> Vec<T> {
    let (mut work, results) = (work.into_iter(), RefCell::new(Vec::new()));
    let mut next = || {
        let (future, results) = (work.next()?, &results);
        let index = results.borrow().len();
        results.borrow_mut().push(None);
        Some(future.map(move |result| results.borrow_mut()[index] = Some(result)).boxed_local())
    };
    drive(limit, &mut next).await;
    results.take().into_iter().map(|result| result.expect("every future has ended")).collect()
}

fn drive<'a, 'task: 'a>(
    limit: usize,
    next: &'a mut dyn FnMut() -> Option<LocalBoxFuture<'task, ()>>,
) -> LocalBoxFuture<'a, ()> {
    let tasks = iter::from_fn(next);
    match limit {
        // This polls a short list in its order, whichever future woke first.
        usize::MAX => Box::pin(future::join_all(Vec::from_iter(tasks)).map(drop)),
        // To `for_each_concurrent`, 0 means no limit.
        _ => Box::pin(stream::iter(tasks).for_each_concurrent(limit.max(1), identity)),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::sync::SetOnce;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn results_keep_their_order_and_the_limit_holds() {
        for (limit, expected) in [(0, 1), (1, 1), (3, 3), (usize::MAX, 40)] {
            let (running, most) = (Cell::new(0), Cell::new(0));
            let work = (0..40).map(async |number| {
                running.set(running.get() + 1);
                most.set(most.get().max(running.get()));
                for _ in number..100 {
                    yield_now().await;
                }
                running.set(running.get() - 1);
                number
            });
            assert_eq!(join_limited(limit, work).await, Vec::from_iter(0..40));
            assert_eq!(most.get(), expected);
        }
    }

    #[tokio::test]
    async fn futures_that_wake_together_go_on_in_their_order() {
        let (signals, order) = ([(); 3].map(|()| SetOnce::new()), RefCell::new(Vec::new()));
        let work = signals.iter().enumerate().map(async |(number, signal)| {
            signal.wait().await;
            order.borrow_mut().push(number);
        });
        let wake_backwards = async {
            yield_now().await;
            signals.iter().rev().for_each(|signal| signal.set(()).unwrap());
        };
        tokio::join!(biased; join_all(work), wake_backwards);
        assert_eq!(order.take(), [0, 1, 2]);
    }

    #[tokio::test]
    async fn a_slow_future_does_not_hold_up_the_queue() {
        let last = SetOnce::new();
        let work = (0..10).map(async |number| match number {
            0 => *last.wait().await,
            9 => last.set(number).map_or(0, |()| number),
            _ => number,
        });
        assert_eq!(join_limited(2, work).await, [9, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    }
}
