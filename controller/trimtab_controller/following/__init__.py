"""Keeps a Helm release true between Helm's runs, with the executor and the rules of any other Render.

| What differs                                                                      | Where                       |
|-----------------------------------------------------------------------------------|-----------------------------|
| The items come from Helm's deployed record. Hooks and Jobs are never written      | `trimtab.render.following`  |
| No object is marked, and what Helm's run left is not drift                        | `trimtab.child.followed`    |
| No revision is stored and nothing is pruned. Unless deployed, a release is idle   | `reading`, `reconcile`      |
| Each write first asks the server whether Helm has begun                           | `cluster`                   |
| Helm holds the repaired fields afterwards, so that its next apply has no conflict | `writes`                    |
"""
