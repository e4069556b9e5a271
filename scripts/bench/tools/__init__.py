"""One adapter module for each library, with the same two functions.

`prepare_data(matrix)` converts a users-by-items CSR matrix to the library's format, untimed.
`fit_model(data, method, params, core_count)` trains, and returns `recommend_items(users, k)`,
which returns each user's top-k unseen items. `method` and `params` use the library's names.
"""
