package handlers

// features lists the route files, one line each.
func features() []Mount {
	return []Mount{
		serviceRoutes,
		gslaveRoutes,
		inventoryRoutes,
		metricsRoute,
		runRoutes,
		catalogueRoutes,
		poolRoutes,
		slurmRoutes,
		lifecycleRoutes,
		saltRoutes,
	}
}
