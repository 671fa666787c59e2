package routes_test

import (
	"fmt"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

// Queries go first, and evict other work if they must. All else takes the default route.
func ExampleTable_Choose() {
	query := routes.New("query", "prod")
	query.Priority = 100
	query.WhenFull = []routes.Step{routes.Preempt, routes.Fail}
	query.Match = map[string][]string{"kind": {"query"}}
	table := routes.NewTable([]routes.Route{query}, []string{"prod", "cloud"})

	for _, spec := range []*task.Spec{{Labels: map[string]string{"kind": "query"}}, {}, {Route: "qurey"}} {
		route, err := table.Choose(spec)
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(route.Name, route.Tiers, route.WhenFull)
	}
	// Output:
	// query [prod] [preempt fail]
	// default [cloud prod] [wait]
	// route: there is no route "qurey"; the routes are default, query
}
