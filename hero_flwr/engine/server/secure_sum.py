"""The server's part in a secure sum, by SecAgg+ (Bell et al., 2020).

1. In `sum-keys`, each client makes new keys.
2. In `sum-shares`, it splits its secrets into shares, each sealed for one of its neighbours.
3. It answers the method's exchange under a mask of its own, and one that it shares with each neighbour.
4. In `sum-unmask`, the survivors reveal shares of each survivor's own mask, and of each dropout's shared ones.
"""

import math
import secrets
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carrier, CarrierError, Carriers, Parcel, Reply, summing
from hero_flwr.carriers.kinds import Coded, kind_of
from hero_flwr.engine.common import masks
from hero_flwr.engine.common.masks import FEWEST, KEYS, ORDER, SHARES, UNMASK
from hero_flwr.engine.common.protocol import TRAIN
from hero_flwr.engine.server import secure_sum_checks
from hero_flwr.engine.server.messenger import Messenger
from hero_flwr.errors import InputError, RunError, listing
from hero_flwr.flower_internals import secret_sharing
from hero_flwr.strategies.base import Strategy


class _TooFew(Exception):
    """The sum is given up, and its masks stay on."""


def neighbourhoods(clients: Collection[int], rng: np.random.Generator) -> dict[int, list[int]]:
    """Each client with the nearest 2·⌈log₂ n⌉ on either side of it in a random ring. Up to 21 are all neighbours."""
    ring, reach = rng.permutation(sorted(clients)).tolist(), 2 * math.ceil(math.log2(max(1, len(clients))))
    return {k: sorted({ring[(i + d) % len(ring)] for d in range(-reach, reach + 1)}) for i, k in enumerate(ring)}


def threshold(holders: int) -> int:
    """How many shares give a secret back."""
    return max(2, math.ceil(holders / 3))


class SecureSum:
    """Its `exchange` takes the place of the messenger's."""

    def __init__(self, messenger: Messenger, strategy: Strategy[Any]) -> None:
        self.messenger, self.strategy = messenger, strategy
        self._noted: set[str] = set()

    def exchange(self, name: str, requests: Mapping[int, Carriers]) -> list[Reply]:
        """Every reply with samples holds the mean of all, so that any mean of the replies is that mean again."""
        rules = secure_sum_checks.rules(self.strategy, name, RunError)
        if not rules or not requests:
            return self.messenger.exchange(name, requests)
        attempt = _Attempt(self.messenger, name, {int(k): c for k, c in requests.items()}, rules, self.strategy)
        try:
            replies = attempt.run()
        except _TooFew as cause:
            self._report("skipped_sums", 1, f"The secure sum of {name} is left out, since {cause}")
            return []
        if attempt.clipped:
            counts = listing([f"{count:,} of {carrier}" for carrier, count in attempt.clipped.items()])
            text = f"The secure sum has clipped values ({counts}), so it is not the plain one. Raise privacy.sum_range"
            self._report("clipped_values", sum(attempt.clipped.values()), text)
        else:
            self.messenger.journal.add("diagnostics", "server", "clipped_values", 0.0)
        return replies

    def _report(self, name: str, count: int, text: str) -> None:
        """The terminal is told once."""
        journal = self.messenger.journal
        journal.add("diagnostics", "server", name, float(count))
        journal.event(None, name, text)
        if name not in self._noted:
            self._noted.add(name)
            self.messenger.link.runtime.note(f"Warning: {text}. See {name} in diagnostics.csv for later rounds.")


class _Attempt:
    def __init__(
        self,
        messenger: Messenger,
        name: str,
        requests: Mapping[int, Carriers],
        rules: Mapping[str, str],
        strategy: Strategy[Any],
    ) -> None:
        self.messenger, self.name, self.requests, self.rules = messenger, name, requests, rules
        self.id = np.frombuffer(secrets.token_bytes(masks.ATTEMPT_BYTES), np.uint8)
        expected, limit = strategy.expected(name), messenger.config.privacy.sum_range
        self.forms = {key: expected[key] for key, rule in rules.items() if rule != summing.WITHHELD}
        self.summands = {}
        for key, form in self.forms.items():
            base = form if summing.follows(form, [carriers.get(key) for carriers in requests.values()]) else None
            self.summands[key] = summing.Summand(rules[key], limit, len(messenger.plan.class_names), base)
        self.clipped: dict[str, int] = {}
        self.public: dict[int, np.ndarray] = {}
        self.holders: dict[int, list[int]] = {}
        self.sealed: dict[int, dict[int, np.ndarray]] = {}
        """By the owner of the secrets, and then by their holder."""

    def run(self) -> list[Reply]:
        """If the sum is given up, no client's state moves on, just as that of a dropout does not."""
        self._gather_keys()
        self._gather_shares()
        masked_forms = {key: self.summands[key].encoded_form(form) for key, form in self.forms.items()}
        requests = {client: {**self.requests[client], ORDER: self._order(client)} for client in self.sealed}
        replies, adopt = self.messenger.masked_exchange(
            self.name, requests, lambda _, carriers: self._check_masked(carriers, masked_forms), len(self.requests)
        )
        self._require_reachable_deadline(len(replies))
        trained = [reply.client for reply in replies if reply.examples]
        if replies and not trained:
            adopt()
            return [Reply(reply.client, 0, {}) for reply in replies]
        _require_enough(trained, "replied in time with samples")
        results = self._results(self._unmasked({reply.client: reply for reply in replies}), len(replies), len(trained))
        adopt()
        zeros = {key: _zeros(results[key]) for key, rule in self.rules.items() if rule == summing.TOTAL}
        parts = dict.fromkeys(trained, results | zeros) | {trained[0]: results}
        return [Reply(reply.client, reply.examples, parts.get(reply.client, {})) for reply in replies]

    def _gather_keys(self) -> None:
        _require_enough(self.requests, "take part")
        form = Arrays.of(public=np.empty((2, masks.PUBLIC_KEY_BYTES), np.uint8))
        keys = self._ask(KEYS, dict.fromkeys(self.requests, Arrays.of(attempt=self.id)), lambda _: form)
        self.public = {client: carrier["public"] for client, carrier in keys.items()}
        _require_enough(self.public, "sent keys")
        rng = seeds.generator(self.messenger.config.seed, "secure-sum", self.messenger.journal.round, self.name)
        self.holders = neighbourhoods(self.public, rng)

    def _gather_shares(self) -> None:
        requests = {
            client: Arrays.of(
                attempt=self.id,
                holders=np.array(holders, np.int64),
                public=np.stack([self.public[holder] for holder in holders]),
                threshold=np.int64(threshold(len(holders))),
            )
            for client, holders in self.holders.items()
        }
        shares = self._ask(
            SHARES, requests, lambda k: Arrays.of(sealed=np.empty((len(self.holders[k]), masks.SEALED_BYTES), np.uint8))
        )
        self.sealed = {k: dict(zip(self.holders[k], carrier["sealed"], strict=True)) for k, carrier in shares.items()}
        _require_enough(self.sealed, "shared their keys")
        self._require_holders(self.sealed, self.sealed)

    def _order(self, client: int) -> Arrays:
        updates = tuple(key for key, summand in self.summands.items() if summand.base is not None)
        order = masks.Order(clients=len(self.sealed), rules=dict(self.rules), updates=updates).model_dump_json()
        peers = np.array(self._peers(client), np.int64)
        return Arrays.of(attempt=self.id, peers=peers, order=np.frombuffer(order.encode(), np.uint8))

    def _peers(self, client: int) -> list[int]:
        """Those of its neighbourhood whose secrets can be recovered."""
        return [holder for holder in self.holders[client] if holder in self.sealed]

    def _check_masked(self, carriers: Parcel, masked_forms: Mapping[str, Carrier]) -> None:
        for key in carriers.keys() - masked_forms.keys():
            raise CarrierError(f"the carrier {key} was not asked for")
        for key, form in masked_forms.items():
            carrier, kind = carriers[key], type(self.forms[key])
            if not isinstance(carrier, Coded):
                raise CarrierError(f"the carrier {key} has no mask")
            if not issubclass(carrier.kind, kind) or kind_of(carrier.kind) is not kind_of(kind):
                raise CarrierError(f"the carrier {key} is {carrier.kind.__name__} where {kind.__name__} was expected")
            try:
                Arrays(carrier.arrays).check_like(form)
            except CarrierError as error:
                raise CarrierError(f"in the carrier {key}, {error}") from None

    def _unmasked(self, survivors: Mapping[int, Parcel]) -> dict[str, Coded]:
        """A reply that came late or was refused is a dropout's. Its own mask is never recovered."""
        owners = sorted({peer for client in survivors for peer in self._peers(client)})
        self._require_holders(owners, survivors)
        self._require_connected(survivors)
        shares = self._gather_unmasking(survivors)
        first, *others = survivors.values()
        total = masks.joined(first)
        for carriers in others:
            total += masks.joined(carriers)
        for owner in owners:
            needed = threshold(len(self.holders[owner]))
            if len(shares.get(owner, ())) < needed:
                raise _TooFew(f"fewer than {needed} clients revealed their shares of client {owner}'s secrets")
            try:
                secret = secret_sharing.combine_shares(shares[owner][:needed])
                if owner in survivors:
                    masks.apply_own_mask(total, secret, remove=True)
                else:
                    public = {k: self.public[k][1].tobytes() for k in self.holders[owner] if k in survivors}
                    masks.apply_pair_masks(total, owner, secret, public)
            except ValueError:
                raise RunError(f"the shares of client {owner}'s secrets do not fit together") from None
        return masks.split(total, first)

    def _gather_unmasking(self, survivors: Collection[int]) -> dict[int, list[bytes]]:
        """The revealed shares, by their owner."""
        peers = {client: self._peers(client) for client in survivors}
        requests = {
            client: Arrays.of(
                attempt=self.id,
                owners=np.array(owners, np.int64),
                survived=np.array([owner in survivors for owner in owners]),
                sealed=np.stack([self.sealed[owner][client] for owner in owners]),
            )
            for client, owners in peers.items()
        }
        replies = self._ask(
            UNMASK, requests, lambda k: Arrays.of(shares=np.empty((len(peers[k]), masks.SHARE_BYTES), np.uint8))
        )
        shares: dict[int, list[bytes]] = {}
        for client, carrier in replies.items():
            for owner, share in zip(peers[client], carrier["shares"], strict=True):
                shares.setdefault(owner, []).append(share.tobytes())
        return shares

    def _results(self, totals: Mapping[str, Coded], survivors: int, trained: int) -> dict[str, Carrier]:
        results: dict[str, Carrier] = {}
        weights: dict[str, dict[str, np.ndarray]] = {}
        for key, summand in self.summands.items():
            counted, clipped = totals[key][summing.TALLY].tolist()
            if counted != survivors:
                raise RunError("the masks of the secure sum did not cancel, so a client has sent a wrong key or share")
            results[key], weight = summand.decoded(totals[key], self.forms[key])
            self.clipped |= {key: clipped} if clipped else {}
            if source := summing.weight_source(summand.rule):
                weights.setdefault(source[0], {})[source[1]] = weight / trained
        return {key: Arrays(arrays) for key, arrays in weights.items()} | results

    def _ask(self, step: str, requests: Mapping[int, Carrier], form: Callable[[int], Carrier]) -> dict[int, Carrier]:
        def check(client: int, carriers: Parcel) -> None:
            if carriers.keys() != {step}:
                raise CarrierError(f"it does not hold just the carrier {step}")
            carriers[step].check_like(form(client))

        asked = len(requests if step == UNMASK else self.requests)
        replies = self.messenger.step(step, {k: {step: carrier} for k, carrier in requests.items()}, check, asked)
        return {client: carriers[step] for client, carriers in replies.items()}

    def _require_reachable_deadline(self, in_time: int) -> None:
        """If all clients were asked, the same ones would be late in every round, and nothing would be learned."""
        deadline, journal = self.messenger.config.network.deadline, self.messenger.journal
        is_telling = (self.name, journal.round, len(self.sealed)) == (TRAIN, 1, self.messenger.plan.clients)
        if deadline and is_telling and in_time < FEWEST:
            raise InputError(
                f"privacy.secure_sum needs {FEWEST} clients, and only {in_time} replied within network.deadline, "
                f"{deadline:g} s. Raise it, and add --fresh."
            )

    def _require_holders(self, owners: Collection[int], present: Collection[int]) -> None:
        for owner in owners:
            needed = max(FEWEST, threshold(len(self.holders[owner])))
            if sum(holder in present for holder in self.holders[owner]) < needed:
                raise _TooFew(f"fewer than {needed} of the clients that hold client {owner}'s shares are left")

    def _require_connected(self, survivors: Collection[int]) -> None:
        """A group that shares no mask with the others would show its own sum."""
        unreached, border = set(survivors) - {min(survivors)}, [min(survivors)]
        while border:
            found = unreached.intersection(self.holders[border.pop()])
            unreached, border = unreached - found, [*border, *found]
        if unreached:
            raise _TooFew("the clients that are left fall into groups that share no mask")


def _require_enough(clients: Collection[int], what: str) -> None:
    if len(clients) < FEWEST:
        raise _TooFew(f"it needs {FEWEST} clients and only {len(clients)} {what}")


def _zeros(carrier: Carrier) -> Carrier:
    return type(carrier)({name: np.zeros_like(array) for name, array in carrier.arrays.items()})
