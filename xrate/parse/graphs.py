"""Graph algorithms on nonterminals, without recursion."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def components(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """The strongly connected components that `roots` reach, each after all that it reaches (Tarjan 1972)."""
    found: list[list[Node]] = []
    stack: list[Node] = []  # the nodes seen that are in no component yet
    lowest: dict[Node, float] = {}  # the lowest place in the stack that each node is known to reach
    path: list[tuple[Node, int, Iterator[Node]]] = []  # each node, its place in the stack, and its untried successors

    def enter(node: Node) -> None:
        lowest[node] = len(stack)
        path.append((node, len(stack), iter(successors(node))))
        stack.append(node)

    def leave() -> None:
        node, place, _ = path.pop()
        if lowest[node] == place:
            component = stack[place:]
            del stack[place:]
            found.append(component)
            lowest.update(dict.fromkeys(component, math.inf))
        else:
            parent, _, _ = path[-1]
            lowest[parent] = min(lowest[parent], lowest[node])

    for root in roots:
        if root not in lowest:
            enter(root)
        while path:
            node, _, untried = path[-1]
            for successor in untried:
                if successor not in lowest:
                    enter(successor)
                    break
                lowest[node] = min(lowest[node], lowest[successor])
            else:
                leave()
    return found


def is_cycle(component: list[Node], successors: Callable[[Node], Iterable[Node]]) -> bool:
    """Whether a path can return to where it began, within a strongly connected component."""
    return len(component) > 1 or component[0] in successors(component[0])
