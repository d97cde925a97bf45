"""Graph algorithms on nonterminals, without recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def components(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """The strongly connected components that `roots` reach, each after all that it reaches (Tarjan 1972)."""
    found: list[list[Node]] = []
    stack: list[Node] = []
    low: dict[Node, float] = {}
    for root in roots:
        if root in low:
            continue
        low[root] = 0
        stack.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            node, depth, rest = path[-1]
            for successor in rest:
                if successor not in low:
                    low[successor] = len(stack)
                    path.append((successor, len(stack), iter(successors(successor))))
                    stack.append(successor)
                    break
                low[node] = min(low[node], low[successor])
            else:
                path.pop()
                if low[node] == depth:
                    found.append(stack[depth:])
                    del stack[depth:]
                    low.update(dict.fromkeys(found[-1], float("inf")))
                elif path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
    return found
